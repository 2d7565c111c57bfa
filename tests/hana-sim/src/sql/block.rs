//! Triggers, and the SQLScript that they and anonymous blocks hold.

use super::ast::{Block, Body, Definition, Step, TriggerDef};
use super::parser::Parser;
use crate::error::{Result, fail};

impl Parser<'_> {
    pub fn trigger(&mut self, replace: bool) -> Result<Definition> {
        let name = self.name()?;
        let before = self.expect_any(&["BEFORE", "AFTER"])? == "BEFORE";
        let (mut events, mut columns, mut except) = (Vec::new(), Vec::new(), false);
        while events.is_empty() || self.eat("OR") {
            let event = self.expect_any(&["INSERT", "UPDATE", "DELETE"])?;
            if event == "UPDATE"
                && let Some(of) = self.eat_any(&["OF", "EXCEPT OF"])
            {
                (columns, except) = (self.list(Self::identifier)?, of != "OF");
            }
            events.push(event);
        }
        self.expect("ON")?;
        let table = self.name()?;
        let (mut old, mut new) = (None, None);
        self.after("REFERENCING", |p| {
            p.list(|p| {
                let image = if p.expect_any(&["OLD", "NEW"])? == "OLD" { &mut old } else { &mut new };
                if p.expect_any(&["ROW", "TABLE"])? == "TABLE" {
                    return fail(7, "the stand-in has no transition tables");
                }
                p.eat("AS");
                *image = Some(p.identifier()?);
                Ok(())
            })
        })?;
        let each_row = self.eat_any(&["FOR EACH ROW", "FOR EACH STATEMENT"]) != Some("FOR EACH STATEMENT");
        let online = self.eat("ONLINE");
        let body = self.block()?;
        let text = self.text_since(0);
        Ok(Definition::CreateTrigger(
            name,
            TriggerDef { before, events, columns, except, table, old, new, each_row, online, body, text },
            replace,
        ))
    }

    pub fn block(&mut self) -> Result<Block> {
        self.expect("BEGIN")?;
        let mut variables = Vec::new();
        while self.eat("DECLARE") {
            if self.sees("EXIT HANDLER") || self.sees("CURSOR") {
                return fail(7, "the stand-in has no handlers or cursors");
            }
            let names = self.list(Self::identifier)?;
            let ty = self.data_type(1)?;
            let initial = self.eat_any(&[":=", "=", "DEFAULT"]).map(|_| self.expr()).transpose()?;
            self.expect(";")?;
            variables.extend(names.into_iter().map(|name| (name, ty, initial.clone())));
        }
        let steps = self.steps()?;
        self.expect("END")?;
        if self.params > 0 {
            return fail(7, "a parameter inside a block");
        }
        Ok(Block { variables, steps })
    }

    fn steps(&mut self) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        while !["END", "ELSE", "ELSEIF"].iter().any(|word| self.sees(word)) {
            steps.push(self.nested(Self::step)?);
            self.expect(";")?;
        }
        Ok(steps)
    }

    fn repeated(&mut self, end: &str) -> Result<Vec<Step>> {
        self.expect("DO")?;
        let steps = self.steps()?;
        self.expect(end)?;
        Ok(steps)
    }

    fn step(&mut self) -> Result<Step> {
        if let Some(write) = self.write()? {
            return Ok(Step::Write(Box::new(write)));
        }
        if self.sees("SELECT") {
            let mut query = self.query()?;
            return match &mut query.body {
                Body::Select(select) if !select.into.is_empty() => {
                    Ok(Step::SelectInto(std::mem::take(&mut select.into), Box::new(query)))
                }
                _ => fail(7, "a result set from a block"),
            };
        }
        Ok(match self.eat_any(&["IF", "WHILE", "FOR", "SIGNAL SQL_ERROR_CODE", "COMMIT", "ROLLBACK"]) {
            Some("IF") => {
                let mut arms = Vec::new();
                while arms.is_empty() || self.eat("ELSEIF") {
                    let condition = self.expr()?;
                    self.expect("THEN")?;
                    arms.push((condition, self.steps()?));
                }
                let otherwise = self.after("ELSE", Self::steps)?.unwrap_or_default();
                self.expect("END IF")?;
                Step::If(arms, otherwise)
            }
            Some("WHILE") => Step::While(self.expr()?, self.repeated("END WHILE")?),
            Some("FOR") => {
                let variable = self.identifier()?;
                self.expect("IN")?;
                let first = self.sum()?;
                self.expect("..")?;
                Step::For(variable, first, self.sum()?, self.repeated("END FOR")?)
            }
            Some("COMMIT" | "ROLLBACK") => {
                return fail(7, "ending the transaction inside a block");
            }
            Some(_) => Step::Signal(self.unsigned()?, self.after("SET MESSAGE_TEXT =", Self::expr)?),
            None => {
                let (variable, column) = (self.identifier()?, self.after(".", Self::word)?);
                self.expect_any(&[":=", "="])?;
                Step::Assign(variable, column, self.expr()?)
            }
        })
    }
}
