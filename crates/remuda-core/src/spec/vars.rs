//! Values for `vars` that come from outside the file.

use serde_json::Value;

use super::{Fleet, Problem, yaml};

impl Fleet {
    /// Replaces entries of `vars`, each with a value of the kind that the file gives it.
    pub fn set_vars(&mut self, values: &[(String, String)]) -> Result<(), Problem> {
        for (name, text) in values {
            let Some(value) = self.vars.get_mut(name) else {
                let mut problem = Problem::unknown("var", name, self.vars.keys().map(|it| &**it));
                problem.hint.get_or_insert_with(|| format!("give `{name}` a default in `vars`"));
                return Err(problem.under("vars"));
            };
            *value = read_like(value, text).map_err(|problem| problem.within("vars", name))?;
            self.overridden.insert(name.clone());
        }
        Ok(())
    }

    /// Takes over the values that `--var` gave `earlier`, unless this fleet was given its own.
    pub fn keep_overrides_of(&mut self, earlier: &Self) {
        for (name, value) in
            earlier.vars.iter().filter(|(name, _)| earlier.overridden.contains(*name))
        {
            if self.vars.contains_key(name) && self.overridden.insert(name.clone()) {
                self.vars.insert(name.clone(), value.clone());
            }
        }
    }
}

fn read_like(default: &Value, text: &str) -> Result<Value, Problem> {
    let refusal = |kind, example| {
        Problem::new(format!("`--var` gives no {kind} for it"))
            .hint(format!("write one like {example}"))
    };
    let read = yaml::read(text);
    match default {
        Value::Array(_) => read.filter(Value::is_array).ok_or_else(|| refusal("list", "[a, b]")),
        Value::Object(_) => read.filter(Value::is_object).ok_or_else(|| refusal("map", "{a: 1}")),
        Value::Bool(_) => {
            text.parse().map(Value::Bool).map_err(|_| refusal("boolean", "true or false"))
        }
        Value::String(_) => Ok(text.into()),
        // As in the file, only what prints back as it was written is more than text.
        Value::Null | Value::Number(_) => {
            let is_typed = |it: &Value| it.is_number() || it.is_boolean();
            let typed = read.filter(is_typed).map(|it| (it.to_string(), it));
            Ok(typed.filter(|(printed, _)| printed == text).map_or_else(|| text.into(), |it| it.1))
        }
    }
}
