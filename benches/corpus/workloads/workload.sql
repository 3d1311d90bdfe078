PRAGMA foreign_keys = ON;
CREATE TABLE customer(id INTEGER PRIMARY KEY, name TEXT UNIQUE, region TEXT, profile TEXT);
CREATE TABLE sale(
  id INTEGER PRIMARY KEY, customer REFERENCES customer ON DELETE CASCADE,
  day TEXT, quantity INTEGER CHECK (quantity > 0), price REAL);
CREATE TABLE total(customer INTEGER PRIMARY KEY, amount REAL) WITHOUT ROWID;
CREATE TRIGGER keep_total AFTER INSERT ON sale BEGIN
  INSERT INTO total VALUES (new.customer, new.quantity * new.price)
    ON CONFLICT DO UPDATE SET amount = amount + excluded.amount;
END;

BEGIN;
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2000)
INSERT INTO customer
SELECT i, printf('%x-%s', i * 2654435761 % 1000003, char(97 + i % 26, 97 + i % 23)), 'r' || (i % 7),
       json_object('age', 18 + i % 60, 'tags', json_array(i % 3, i % 5))
FROM n;
WITH RECURSIVE n(i, x) AS (
  SELECT 1, 1 UNION ALL SELECT i + 1, x * 48271 % 2147483647 FROM n WHERE i < 20000)
INSERT INTO sale
SELECT i, 1 + x % 2000, date('2020-01-01', '+' || (x % 1461) || ' days'), 1 + x % 9, x % 4000 / 16.0
FROM n;
COMMIT;
CREATE INDEX sale_by_customer ON sale(customer, day);
ANALYZE;

SELECT region, count(*), sum(quantity), round(avg(price), 4)
FROM sale JOIN customer ON customer.id = sale.customer GROUP BY region ORDER BY region;
SELECT strftime('%Y', day) AS year, count(DISTINCT customer), max(price) FROM sale GROUP BY year;
SELECT name, amount, rank() OVER (PARTITION BY region ORDER BY amount DESC),
       sum(amount) OVER (ORDER BY id ROWS 3 PRECEDING)
FROM total JOIN customer ON id = customer ORDER BY amount DESC, id LIMIT 10;
SELECT value, count(*), avg(profile ->> 'age') FROM customer, json_each(profile, '$.tags') GROUP BY 1;
SELECT count(*), min(upper(name)) FROM customer
WHERE name LIKE '%a%' AND NOT EXISTS (SELECT 1 FROM sale WHERE customer = customer.id AND price > 240);
SELECT group_concat(customer) FROM (
  SELECT customer FROM sale WHERE quantity = 9 INTERSECT SELECT id FROM customer WHERE name GLOB 'f*'
  EXCEPT SELECT customer FROM total WHERE amount < 7000 ORDER BY 1);

SAVEPOINT trial;
UPDATE sale SET price = price * 2 WHERE day BETWEEN '2021-01-01' AND '2021-12-31';
SELECT sum(price) FROM sale;
ROLLBACK TO trial;
RELEASE trial;
DELETE FROM customer WHERE id % 3 = 0;
ALTER TABLE sale RENAME COLUMN price TO unit_price;
VACUUM;
SELECT count(*), sum(unit_price) FROM sale;
PRAGMA integrity_check;
