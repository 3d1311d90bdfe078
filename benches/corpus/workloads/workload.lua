-- Exercises the interpreter, the collector, the compiler and the libraries.
local seed = 1
local function random(limit)
  seed = seed * 48271 % 2147483647
  return seed % limit + 1
end

local function fibonacci(n)
  if n < 2 then return n end
  return fibonacci(n - 1) + fibonacci(n - 2)
end
print("fibonacci", fibonacci(27))

local composite, primes = {}, 0
for n = 2, 300000 do
  if not composite[n] then
    primes = primes + 1
    for multiple = n * n, 300000, n do composite[multiple] = true end
  end
end
print("primes", primes)

local inside = 0
for row = -60, 60 do
  for column = -120, 30 do
    local x, y, steps = 0.0, 0.0, 0
    while steps < 50 and x * x + y * y < 4 do
      x, y, steps = x * x - y * y + column / 60, 2 * x * y + row / 60, steps + 1
    end
    if steps == 50 then inside = inside + 1 end
  end
end
print("mandelbrot", inside, string.format("%.6f", math.sqrt(inside) + math.sin(inside)))

local words = {}
for i = 1, 20000 do
  words[i] = string.char(96 + random(26), 96 + random(26)):rep(random(3)) .. random(50)
end
table.sort(words, function(a, b) return a > b end)
local text, counts, distinct = table.concat(words, " "), {}, 0
for word in text:gmatch("%a+") do counts[word] = (counts[word] or 0) + 1 end
for _ in pairs(counts) do distinct = distinct + 1 end
print("words", words[1], distinct, select(2, text:gsub("(%a)%1", string.upper)))

local function tree(depth)
  if depth == 0 then return {} end
  return { tree(depth - 1), tree(depth - 1) }
end
local function walk(node)
  coroutine.yield(#node)
  for _, child in ipairs(node) do walk(child) end
end
local branches = 0
for children in coroutine.wrap(function() walk(tree(14)) end) do branches = branches + children end
print("branches", branches)

local Vector = {}
Vector.__add = function(a, b) return setmetatable({ x = a.x + b.x, y = a.y - b.y }, Vector) end
Vector.__tostring = function(v) return ("(%d, %d)"):format(v.x, v.y) end
local sum = setmetatable({ x = 0, y = 0 }, Vector)
for i = 1, 50000 do sum = sum + { x = i, y = i % 7 } end
print("vector", tostring(sum))

local caught, total = 0, 0
for i = 1, 3000 do
  local chunk = load(("local n = ... if n %% 3 == 0 then error({}) end return n << 3 ~ %d"):format(i))
  local ok, result = pcall(load(string.dump(chunk)), random(100))
  if ok then total = total + result else caught = caught + 1 end
end
print("errors", caught, total, utf8.char(955), string.unpack("<i4", string.pack("<i4", total)))
