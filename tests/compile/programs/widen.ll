; Without SSE4.1 this is two unpacking instructions, each tied to an undefined input.
target triple = "x86_64-linux-gnu"

define <4 x i32> @widen(ptr %bytes, <4 x i32> %sum) {
  %narrow = load <4 x i8>, ptr %bytes
  %wide = sext <4 x i8> %narrow to <4 x i32>
  %added = add <4 x i32> %wide, %sum
  ret <4 x i32> %added
}
