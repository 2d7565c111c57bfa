//! Conversions between types.

use super::{Origin, Term, Translator};
use crate::error::{Result, fail};
use crate::text::quote;
use crate::types::{Kind, STRING, Type};
use crate::value::calendar::{DAY, SECOND};

impl Translator<'_> {
    /// Checks the range of numbers, but not the length of strings.
    pub(super) fn cast(&mut self, term: Term, to: Type) -> Result<Term> {
        match term.origin {
            _ if to.kind == Kind::Unknown => Ok(term),
            Origin::Param(index) if self.params[index].ty.kind != Kind::Unknown => self.cast(self.param(index), to),
            Origin::Param(index) => {
                self.params[index].ty = to;
                Ok(self.param(index))
            }
            _ if term.ty == to => Ok(term),
            Origin::Constant(value) if term.ty.kind != Kind::Alphanum => Term::constant(value, to),
            _ => Ok(term.map(convert(&term.sql, term.ty, to)?, to)),
        }
    }

    pub(super) fn param(&self, index: usize) -> Term {
        let ty = self.params[index].ty;
        let origin = if ty.kind == Kind::Unknown { Origin::Param(index) } else { Origin::Computed };
        Term { sql: format!("${}::{}", index + 1, ty.pg()), ty, nullable: true, origin }
    }

    /// Gives a NULL or a parameter that nothing has typed the type of a string.
    pub(super) fn settle(&mut self, term: Term) -> Result<Term> {
        if term.ty.kind == Kind::Unknown { self.cast(term, STRING) } else { Ok(term) }
    }

    /// Converts for storing in `column`, which the value must fit.
    pub(super) fn assign(&mut self, term: Term, to: Type, column: &str) -> Result<Term> {
        let from = term.ty;
        if let Origin::Param(index) = term.origin {
            self.params[index].column = Some(column.to_owned());
            return self.cast(term, to);
        }
        let term = self.cast(term, to)?;
        let same_family = from.is_text() && to.is_text() || from.is_bytes() && to.is_bytes() || from.kind == to.kind;
        let (sql, length, name) = (&term.sql, to.length, quote(column));
        let checked = match &term.origin {
            Origin::Constant(value) if value.fits(to) => return Ok(term),
            Origin::Constant(_) => return fail(274, column),
            _ if to.kind == Kind::Vector && length > 0 && from != to => {
                format!("h_dimensions({sql}, {length})")
            }
            _ if !(to.is_text() || to.is_bytes()) || to.is_lob() || same_family && from.length <= length => {
                return Ok(term);
            }
            _ if to.kind == Kind::Alphanum => {
                format!("h_alphanum(h_fit(h_alphanum_text({sql}, 1), {length}, 274, {name}))")
            }
            _ => format!("h_fit({sql}, {length}, 274, {name})"),
        };
        Ok(term.map(checked, to))
    }

    /// Converts all to their common type.
    pub(super) fn unify(&mut self, terms: Vec<Term>) -> Result<(Vec<Term>, Type)> {
        let common = terms.iter().try_fold(Type::of(Kind::Unknown), |ty, term| ty.common(term.ty))?;
        let common = if common.kind == Kind::Unknown { STRING } else { common };
        Ok((terms.into_iter().map(|term| self.cast(term, common)).collect::<Result<_>>()?, common))
    }

    /// Converts as little as a comparison needs, so that PostgreSQL can still use an index.
    pub(super) fn comparable(&mut self, left: Term, right: Term) -> Result<[Term; 2]> {
        if let Some(term) = [&left, &right].into_iter().find(|term| !term.ty.is_comparable()) {
            return fail(266, format!("{} type is not comparable", term.ty.name()));
        }
        if left.ty.is_integer() && right.ty.is_integer() || left.ty.is_decimal() && right.ty.is_decimal() {
            return Ok([left, right]);
        }
        let adopted = |constant: &Term, other: &Term| {
            let Origin::Constant(value) = &constant.origin else {
                return None;
            };
            let whole = other.ty.is_integer() && value.to_text().parse::<i64>().is_ok();
            (constant.ty.is_text() && (whole || other.ty.kind == Kind::Alphanum)).then_some(if whole {
                Kind::BigInt.into()
            } else {
                other.ty
            })
        };
        if let Some(ty) = adopted(&right, &left) {
            return Ok([left, self.cast(right, ty)?]);
        }
        let common = left.ty.common(right.ty)?;
        let common = if common.kind == Kind::Unknown { STRING } else { common };
        Ok([self.cast(left, common)?, self.cast(right, common)?])
    }
}

fn convert(x: &str, from: Type, to: Type) -> Result<String> {
    use Kind::*;
    let via = |middle: Type| convert(&convert(x, from, middle)?, middle, to);
    let pg = to.pg();
    Ok(match (from.kind, to.kind) {
        _ if from == to => x.to_owned(),
        _ if from.array && to.array => {
            let element = convert("e", from.element(), to.element())?;
            if element == "e" {
                x.to_owned()
            } else {
                format!("CASE WHEN {x} IS NOT NULL THEN ARRAY(SELECT {element} FROM unnest({x}) e) END")
            }
        }
        _ if from.array || to.array => {
            return fail(266, "an array is incompatible with a single value");
        }
        (Alphanum, Alphanum) => x.to_owned(),
        (Alphanum, _) => convert(&format!("h_alphanum_text({x}, {})", from.length), STRING, to)?,
        (_, Alphanum) => format!("h_alphanum({})", convert(x, from, STRING)?),
        _ if from.is_text() && to.is_text() || from.is_spatial() && to.is_spatial() => x.to_owned(),
        _ if to.is_bytes() && (from.is_bytes() || from.kind == Vector) || from.is_bytes() && to.kind >= Point => {
            x.to_owned()
        }
        (Vector, Vector) => x.to_owned(),

        (Boolean, _) if to.is_text() => format!("upper({x}::text)"),
        (Boolean, _) if to.is_number() => convert(&format!("{x}::int4"), Integer.into(), to)?,
        (_, Boolean) if from.is_number() => format!("({x} <> 0)"),
        (_, Boolean) if from.is_text() => format!("{x}::bool"),

        (_, Real | Double) if from.is_number() => format!("{x}::{pg}"),
        (_, TinyInt) if from.is_number() => {
            format!("h_tinyint({})", convert(x, from, SmallInt.into())?)
        }
        _ if to.is_integer() && from.is_integer() => format!("{x}::{pg}"),
        _ if to.is_integer() && from.is_number() => format!("trunc({x})::{pg}"),
        (Fixed, Fixed) if from.scale == to.scale && from.length <= to.length => x.to_owned(),
        (_, Fixed) if from.is_number() => format!("trunc({x}::numeric, {})::numeric({}, {0})", to.scale, to.length),
        _ if to.is_decimal() && from.is_number() && from.length <= to.length => {
            format!("{x}::numeric")
        }
        _ if to.is_decimal() && from.is_number() => {
            format!("h_floating({x}::numeric, {})", to.length)
        }
        _ if to.is_number() && from.is_text() => convert(&format!("h_number({x})"), Type::sized(Decimal, 99), to)?,
        _ if to.is_text() && from.is_number() => format!("{x}::text"),

        _ if to.is_text() && from.is_bytes() => {
            if to.is_lob() {
                format!("convert_from({x}, 'UTF8')")
            } else {
                format!("upper(encode({x}, 'hex'))")
            }
        }
        _ if to.is_bytes() && from.is_text() => format!("h_bytes({x})"),
        _ if to.is_bytes() && (from.is_number() || from.is_temporal()) => via(STRING)?,

        _ if to.is_text() && from.is_temporal() => {
            let format = match from.kind {
                Date => "YYYY-MM-DD",
                Time => "HH24:MI:SS",
                SecondDate => "YYYY-MM-DD HH24:MI:SS",
                _ => "YYYY-MM-DD HH24:MI:SS.FF7",
            };
            format!("h_format({}, '{format}')", ticks(x, from.kind))
        }
        (_, Time) if from.is_text() => {
            format!("((h_parse_time({x}) + {SECOND} - 1) / {SECOND})::int4")
        }
        _ if to.is_temporal() && from.is_text() => convert(&format!("h_parse({x})"), Timestamp.into(), to)?,
        (Date | SecondDate, Timestamp) => ticks(x, from.kind),
        (Timestamp, Date) => format!("(({x} + {DAY} - 1) / {DAY})::int4"),
        (Timestamp, SecondDate) => format!("(({x} + {SECOND} - 1) / {SECOND})"),
        (Timestamp, Time) => format!("(({x} - 1) / {SECOND} % 86400 + 1)::int4"),
        (Date, SecondDate) | (SecondDate, Date | Time) => via(Timestamp.into())?,
        _ => {
            return fail(266, format!("{} type is incompatible with {} type", from.name(), to.name()));
        }
    })
}

/// Any date or time in the unit of a TIMESTAMP.
pub fn ticks(x: &str, kind: Kind) -> String {
    match kind {
        Kind::Timestamp => x.to_owned(),
        _ => format!("int8larger(({x} - 1)::int8 * {} + 1, 0)", if kind == Kind::Date { DAY } else { SECOND }),
    }
}
