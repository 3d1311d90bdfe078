//! Mutations of stored data, such as invariants, that need no knowledge of its type.

use crate::Features;
use crate::dice::Dice;
use serde_json::Value;

/// Changes one number, flag or list in `value`, and mostly keeps its type.
pub fn mutate_json(value: &mut Value, seed: u64) {
    let mut dice = Dice::new(seed, Features::ALL);
    let mut pointers = Vec::new();
    collect(value, String::new(), &mut pointers);
    let pointers: Vec<&str> = pointers.iter().map(String::as_str).collect();
    let numbers: Vec<u64> = pointers.iter().filter_map(|at| value.pointer(at)?.as_u64()).collect();
    match dice.pick(&pointers).and_then(|pointer| value.pointer_mut(pointer)) {
        Some(Value::Bool(flag)) => *flag = !*flag,
        Some(Value::Number(number)) => {
            let old = number.as_u64().unwrap_or(0);
            let other = dice.pick(&numbers).unwrap_or(0);
            let choices = [0, old / 2, old.saturating_sub(1), old.saturating_add(1), other, other];
            *number = dice.pick(&choices).unwrap_or(0).into();
        }
        Some(Value::Array(items)) => {
            let [a, b] = [(); 2].map(|()| dice.between(0..=items.len() - 1));
            match dice.between(0..=4) {
                0 => drop(items.remove(a)),
                1 => items.insert(a, items[b].clone()),
                2 => items[a] = items[b].clone(),
                3 => items.swap(a, b),
                _ => items.clear(),
            }
        }
        _ => {}
    }
}

/// Lists the JSON pointer of every number, flag and list that is not empty.
fn collect(value: &Value, pointer: String, pointers: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            fields
                .iter()
                .for_each(|(key, field)| collect(field, format!("{pointer}/{key}"), pointers));
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                collect(item, format!("{pointer}/{index}"), pointers);
            }
            pointers.push(pointer);
        }
        Value::Bool(_) | Value::Number(_) => pointers.push(pointer),
        _ => {}
    }
}
