//! Bounds on the values that a template builds as it runs.
//!
//! A list that holds itself twice, again and again, costs minijinja no fuel until `~` has written
//! all of it out, and one that is nested deeply enough overflows the stack when it is dropped. So a
//! check follows each instruction that can build a list or a map.

use minijinja::machinery::{Instruction, Instructions};
use minijinja::value::{Tuple, ValueKind};
use minijinja::{Environment, Error, ErrorKind, State, Value};

use crate::spec::text::MAX_BYTES;

/// The names of the filters that check. Each returns a list of one value, since minijinja would
/// charge for the whole of a bare result.
const CHECK: &str = "remuda:check";
const COLLECT: &str = "remuda:collect";
const DETACH: &str = "remuda:detach";

const MOST_LEVELS: usize = 100;
const ITEMS_READ_PER_STEP: u64 = 16;
const ITEMS_COPIED_PER_STEP: u64 = 4;

pub(crate) fn add_filters(environment: &mut Environment<'_>) {
    environment.add_filter(CHECK, check);
    environment.add_filter(COLLECT, collect);
    environment.add_filter(DETACH, detach);
}

/// The same program with its checks, and with all its output passing through the formatter.
pub(crate) fn with_checks<'s>(program: &Instructions<'s>) -> Instructions<'s> {
    use Instruction::*;
    let mut checked = Instructions::new(program.name(), program.source());
    // Where each instruction has moved to, and then the end.
    let mut moved = vec![0];
    for (at, instruction) in (0..).map_while(|at| Some((at, program.get(at)?.clone()))) {
        let through = |filter| [ApplyFilter(filter, Some(1), !0), UnpackList(1)];
        let steps = match instruction {
            EmitRaw(text) => vec![LoadConst(text.into()), Emit],
            SetAttr(_) => [&[Swap][..], &through(DETACH), &[Swap, instruction]].concat(),
            BuildList(_) | BuildTuple(_) | BuildMap(_) | Add => {
                [&[instruction][..], &through(CHECK)].concat()
            }
            Mul | Slice | ApplyFilter(..) | CallFunction(..) | CallMethod(..) | CallObject(_) => {
                [&[instruction][..], &through(COLLECT)].concat()
            }
            _ => vec![instruction],
        };
        let (span, line) = (program.get_span(at), program.get_line(at).unwrap_or(0) as u16);
        let added = steps.into_iter().map(|step| match span {
            Some(span) => checked.add_with_span(step, span),
            None => checked.add_with_line(step, line),
        });
        moved.extend(added.max().map(|last| last + 1));
    }
    for at in 0.. {
        match checked.get_mut(at) {
            Some(
                Jump(target)
                | JumpIfFalse(target)
                | JumpIfFalseOrPop(target)
                | JumpIfTrueOrPop(target)
                | Iterate(target)
                | BuildMacro(_, target, _),
            ) => *target = moved[*target as usize],
            Some(_) => {}
            None => break,
        }
    }
    checked
}

fn check(state: &State<'_, '_>, value: Value) -> Result<Value, Error> {
    Extent::of(state, &value)?;
    Ok(vec![value].into())
}

/// Also turns a lazy view into a list, since views of views nest where no check can see it.
fn collect(state: &State<'_, '_>, value: Value) -> Result<Value, Error> {
    Extent::of(state, &value)?;
    let is_list = value.is_tuple() || value.downcast_object_ref::<Vec<Value>>().is_some();
    if is_list || !matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable) {
        return Ok(vec![value].into());
    }
    let items = Vec::from_iter(value.try_iter()?);
    state.consume_fuel(items.len() as u64 / ITEMS_COPIED_PER_STEP)?;
    Ok(vec![Value::from(items)].into())
}

/// For an attribute of a namespace. A map in it is copied, since it may be that very namespace.
fn detach(state: &State<'_, '_>, value: Value) -> Result<Value, Error> {
    let Extent { items, has_map, .. } = Extent::of(state, &value)?;
    if !has_map {
        return Ok(vec![value].into());
    }
    state.consume_fuel(items / ITEMS_COPIED_PER_STEP)?;
    Ok(vec![copy(value)?].into())
}

fn copy(value: Value) -> Result<Value, Error> {
    Ok(match value.kind() {
        ValueKind::Seq | ValueKind::Iterable => {
            let items = value.try_iter()?.map(copy).collect::<Result<Vec<_>, _>>()?;
            if value.is_tuple() { Tuple::from(items).into() } else { items.into() }
        }
        ValueKind::Map => {
            let entry = |key: Value| Ok((copy(key.clone())?, copy(value.get_item(&key)?)?));
            Value::from_pairs(value.try_iter()?.map(entry).collect::<Result<Vec<_>, Error>>()?)
        }
        _ => value,
    })
}

/// What a value holds, counting a shared part each time that it appears.
#[derive(Default)]
pub(crate) struct Extent {
    pub items: u64,
    pub levels: usize,
    bytes: usize,
    has_map: bool,
    pub has_undefined: bool,
}

impl Extent {
    /// Fails if the value is past the limits.
    pub fn of(state: &State<'_, '_>, value: &Value) -> Result<Self, Error> {
        let mut extent = Self::default();
        extent.add(value, 0)?;
        state.consume_fuel(extent.items / ITEMS_READ_PER_STEP)?;
        Ok(extent)
    }

    fn add(&mut self, value: &Value, level: usize) -> Result<(), Error> {
        if level > MOST_LEVELS {
            let excess = format!("a value nests deeper than the limit of {MOST_LEVELS}");
            return Err(Error::new(ErrorKind::InvalidOperation, excess));
        }
        if level > 0 {
            self.items += 1;
            self.levels = self.levels.max(level);
            self.bytes += 1 + value.as_str().map_or(0, str::len);
            if self.bytes > MAX_BYTES {
                return Err(ErrorKind::WriteFailure.into());
            }
        }
        self.has_map |= value.kind() == ValueKind::Map;
        match value.kind() {
            ValueKind::Undefined => self.has_undefined = true,
            ValueKind::Seq | ValueKind::Iterable => {
                value.try_iter()?.try_for_each(|item| self.add(&item, level + 1))?;
            }
            ValueKind::Map => value.try_iter()?.try_for_each(|key| {
                self.add(&value.get_item(&key)?, level + 1)?;
                self.add(&key, level + 1)
            })?,
            _ => {}
        }
        Ok(())
    }
}
