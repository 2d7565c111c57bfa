//! Aggregate and window functions.

use super::{Term, Translator};
use crate::error::{Result, fail};
use crate::sql::ast::{Call, Expr};
use crate::text::list;
use crate::types::{Kind, STRING, Type};

const RANKS: [&str; 4] = ["ROW_NUMBER", "RANK", "DENSE_RANK", "NTILE"];
const WINDOW_VALUES: [&str; 4] = ["LAG", "LEAD", "FIRST_VALUE", "LAST_VALUE"];
const AGGREGATES: [&str; 8] = ["COUNT", "MIN", "MAX", "SUM", "AVG", "STDDEV", "VAR", "STRING_AGG"];

pub fn is_aggregate(name: &str) -> bool {
    RANKS.iter().chain(&WINDOW_VALUES).chain(&AGGREGATES).any(|known| *known == name)
}

impl Translator<'_> {
    pub(super) fn aggregate(&mut self, call: &Call) -> Result<Term> {
        self.derived = true;
        let name = call.name.as_str();
        let over = self.over(call)?;
        let distinct = if call.distinct { "DISTINCT " } else { "" };
        let apply = |function: &str, args: &str| format!("{function}({distinct}{args}){over}");
        let first = match call.args.first() {
            Some(arg) if name != "NTILE" => Some(self.value(arg).and_then(|term| self.settle(term))?),
            _ => None,
        };
        if let Some(term) = &first
            && !term.ty.is_comparable()
        {
            return fail(264, format!("{} type in {name}", term.ty.name()));
        }
        Ok(match (name, first, call.args.len()) {
            ("COUNT", None, _) => Term::new(apply(name, "*"), Kind::BigInt, false),
            ("COUNT", Some(term), 1) => Term::new(apply(name, &term.sql), Kind::BigInt, false),
            ("ROW_NUMBER" | "RANK" | "DENSE_RANK", None, _) => Term::new(apply(name, ""), Kind::BigInt, false),
            ("NTILE", _, 1) => Term::new(
                format!("({})::int8", apply(name, &self.value_as(&call.args[0], Kind::Integer)?.sql)),
                Kind::BigInt,
                false,
            ),
            ("MIN" | "MAX", Some(term), 1) => {
                let sql = match term.ty.kind {
                    Kind::Boolean => apply(if name == "MIN" { "bool_and" } else { "bool_or" }, &term.sql),
                    _ if term.ty.is_bytes() => {
                        format!("decode({}, 'hex')", apply(name, &format!("encode({}, 'hex')", term.sql)))
                    }
                    _ => apply(name, &term.sql),
                };
                Term::new(sql, term.ty, true)
            }
            ("SUM" | "AVG" | "STDDEV" | "VAR", Some(term), 1) => {
                if !term.ty.is_number() {
                    return fail(266, format!("only a number can be the argument of {name}"));
                }
                let term = self.numeric(term)?;
                let sql = apply(if name == "VAR" { "variance" } else { name }, &term.sql);
                match (name, term.ty) {
                    ("SUM", ty) if ty.kind == Kind::Fixed => Term::new(
                        sql,
                        Type::fixed([18, 28].into_iter().find(|&p| ty.length <= p).unwrap_or(38), ty.scale),
                        true,
                    ),
                    (_, ty) if name == "SUM" || ty.is_float() => Term::new(format!("({sql})::{}", ty.pg()), ty, true),
                    ("AVG", ty) if ty.is_integer() => {
                        Term::new(format!("trunc({sql}, 6)"), Type::fixed(ty.length + 6, 6), true)
                    }
                    _ => Term::new(sql, Kind::Decimal, true),
                }
            }
            ("STRING_AGG", Some(term), 1 | 2) => {
                let separator =
                    call.args.get(1).map_or(Ok("''".into()), |arg| self.value_as(arg, STRING).map(|term| term.sql))?;
                let args = format!("{}, {separator}{}", self.textual(term)?.sql, self.order_by(&call.order, &[])?);
                Term::new(apply(name, &args), Type::sized(Kind::NVarchar, 8_388_607), true)
            }
            ("LAG" | "LEAD", Some(term), 1..=3) | ("FIRST_VALUE" | "LAST_VALUE", Some(term), 1) => {
                let mut args = vec![term.sql];
                for (arg, ty) in call.args[1..].iter().zip([Kind::Integer.into(), term.ty]) {
                    args.push(self.value_as(arg, ty)?.sql);
                }
                Term::new(apply(name, &list(args)), term.ty, true)
            }
            _ => return fail(316, name),
        })
    }

    fn over(&mut self, call: &Call) -> Result<String> {
        let name = call.name.as_str();
        let Some(window) = &call.over else {
            return if AGGREGATES.contains(&name) {
                Ok(String::new())
            } else {
                fail(257, format!("{name} needs an OVER clause"))
            };
        };
        if window.order.is_empty() && ["RANK", "DENSE_RANK", "NTILE", "LAG", "LEAD"].contains(&name) {
            return fail(7, "this window function must have an ORDER BY clause");
        }
        if !window.frame.is_empty() && (RANKS.contains(&name) || name == "LAG" || name == "LEAD") {
            return fail(7, "this window function takes no frame");
        }
        let partition = self.grouping(" PARTITION BY ", &window.partition)?;
        Ok(format!(" OVER ({partition}{}{})", self.order_by(&window.order, &[])?, window.frame))
    }

    pub(super) fn grouping(&mut self, clause: &str, exprs: &[Expr]) -> Result<String> {
        let terms = self.values(exprs)?;
        if let Some(term) = terms.iter().find(|term| !term.ty.is_comparable()) {
            return fail(264, format!("{} type in{clause}clause", term.ty.name()));
        }
        Ok(if terms.is_empty() {
            String::new()
        } else {
            format!("{clause}{}", list(terms.iter().map(|term| &term.sql)))
        })
    }
}
