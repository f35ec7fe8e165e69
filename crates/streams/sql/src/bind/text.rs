//! Calls of functions of text, and the limit on how long it may be.

use sqlparser::ast::{self, TrimWhereField};
use veilsum_common::Error;
use veilsum_common::text::thousands;

use super::{Binder, Typed, excerpt, too_complex};
use crate::eval::Text;
use crate::expr::{Expr, Op};
use crate::size::{Size, search_surcharge};
use crate::value::{Type, Value};

/// The most characters that a function may take or build. Servers plan whatever an analyst sends, and `replace` inside `replace`
/// grows exponentially.
const MAX_LENGTH: u64 = 4096;

/// The most work that a statement's patterns may take to match once. Those between constants are matched while it is bound.
const MAX_SEARCHING: u64 = 1 << 20;

impl Binder<'_> {
    /// `None` if no function of text has this name and takes this many arguments.
    pub(super) fn text_function(&mut self, name: &str, arguments: &[&ast::Expr]) -> Result<Option<Typed>, Error> {
        use Type::{Bool, Text as Words};
        const WHOLE: Type = Type::INTEGER;
        let trim = |start: bool, end: bool| Op::Text(Text::Trim { start, end });
        let (op, parameters, result): (Op, &[Type], Type) = match (name, arguments) {
            ("concat", [_, ..]) => return self.concat_present(arguments).map(Some),
            ("lpad" | "rpad", [text, length, filler]) => return self.pad(name, text, length, filler).map(Some),
            ("lower" | "lcase", [_]) => (Op::Lower, &[Words], Words),
            ("upper" | "ucase", [_]) => (Op::Upper, &[Words], Words),
            ("length" | "len" | "char_length" | "character_length", [_]) => (Op::Text(Text::Length), &[Words], WHOLE),
            ("substring" | "substr", [_, _] | [_, _, _]) => (Op::Text(Text::Substring), &[Words, WHOLE, WHOLE], Words),
            ("left", [_, _]) => (Op::Text(Text::Left), &[Words, WHOLE], Words),
            ("right", [_, _]) => (Op::Text(Text::Right), &[Words, WHOLE], Words),
            ("trim" | "btrim", [_] | [_, _]) => (trim(true, true), &[Words, Words], Words),
            ("ltrim", [_] | [_, _]) => (trim(true, false), &[Words, Words], Words),
            ("rtrim", [_] | [_, _]) => (trim(false, true), &[Words, Words], Words),
            ("replace", [_, _, _]) => (Op::Text(Text::Replace), &[Words, Words, Words], Words),
            ("starts_with" | "prefix", [_, _]) => (Op::Text(Text::StartsWith), &[Words, Words], Bool),
            ("ends_with" | "suffix", [_, _]) => (Op::Text(Text::EndsWith), &[Words, Words], Bool),
            ("contains", [_, _]) => (Op::Text(Text::Contains), &[Words, Words], Bool),
            ("strpos" | "instr", [_, _]) => (Op::Text(Text::Position), &[Words, Words], WHOLE),
            ("split_part", [_, _, _]) => (Op::Text(Text::SplitPart), &[Words, Words, WHOLE], Words),
            _ => return Ok(None),
        };
        let bind = |(argument, &ty): (&&ast::Expr, &Type)| match ty {
            WHOLE => self.whole_number(argument),
            _ => self.typed_as(argument, ty),
        };
        let operands = arguments.iter().zip(parameters).map(bind).collect::<Result<_, _>>()?;
        self.apply_to_text(op, operands, result).map(Some)
    }

    /// The functions that have a syntax of their own, such as `substring(text FROM 2 FOR 3)`. `None` for anything else.
    pub(super) fn text_syntax(&mut self, source: &ast::Expr) -> Result<Option<Typed>, Error> {
        let first = ast::Expr::value(ast::Value::Number("1".into(), false));
        let (name, arguments): (&str, Vec<&ast::Expr>) = match source {
            ast::Expr::Position { expr, r#in } => ("strpos", vec![r#in, expr]),
            ast::Expr::Substring { expr, substring_from: start, substring_for: count, .. } => {
                let start = start.as_deref().or(count.as_ref().map(|_| &first));
                ("substring", [&**expr].into_iter().chain(start).chain(count.as_deref()).collect())
            }
            ast::Expr::Trim { expr, trim_where, trim_what, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    Some(TrimWhereField::Both) | None => "trim",
                };
                let unwanted = trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                (name, [&**expr].into_iter().chain(unwanted).collect())
            }
            _ => return Ok(None),
        };
        self.text_function(name, &arguments)
    }

    pub(super) fn whole_number(&mut self, source: &ast::Expr) -> Result<Typed, Error> {
        let (number, _) = self.number(source)?;
        if number.ty == Type::INTEGER {
            return Ok(number);
        }
        Err(Error::new(format!("{} is not a whole number", excerpt(source)), "cast it to INTEGER"))
    }

    /// A cast to text.
    pub(super) fn spelled(&self, value: Typed) -> Typed {
        match value.ty {
            Type::Text | Type::Null => Typed { ty: Type::Text, ..value },
            ty => self.apply(Op::Spell(ty), [value], Type::Text),
        }
    }

    /// `concat`, which skips NULL where `||` gives NULL.
    fn concat_present(&mut self, arguments: &[&ast::Expr]) -> Result<Typed, Error> {
        let mut parts = Vec::new();
        for argument in arguments {
            let (value, nothing) =
                (self.expression(argument)?, Typed::constant(Value::Text(String::new()), Type::Text));
            parts.push(self.apply(Op::Coalesce, [self.spelled(value), nothing], Type::Text));
        }
        self.grow(Op::Concat, parts)
    }

    fn pad(&mut self, name: &str, text: &ast::Expr, length: &ast::Expr, filler: &ast::Expr) -> Result<Typed, Error> {
        let length = self.constant_integer(length)?.ok_or_else(|| {
            Error::new(format!("{name} needs a constant length"), format!("give a whole number up to {MAX_LENGTH}"))
        })?;
        let operands = vec![self.typed_as(text, Type::Text)?, self.typed_as(filler, Type::Text)?];
        self.grow(Op::Text(Text::Pad { length: length.max(0) as usize, at_start: name == "lpad" }), operands)
    }

    /// Applies an `op` whose text can be longer than its operands.
    pub(super) fn grow(&mut self, op: Op, operands: Vec<Typed>) -> Result<Typed, Error> {
        self.apply_to_text(op, operands, Type::Text)
    }

    /// Applies an `op` that reads text, unless an operand or the result could be too long.
    pub(super) fn apply_to_text(&mut self, op: Op, operands: Vec<Typed>, ty: Type) -> Result<Typed, Error> {
        let exprs: Vec<&Expr> = operands.iter().map(|operand| &operand.expr).collect();
        let sizes = Vec::from_iter(exprs.iter().map(|expr| self.size(expr)));
        if sizes.iter().any(|size| size.characters > MAX_LENGTH) {
            let cause = format!("a function or LIKE could be given more than {} characters", thousands(MAX_LENGTH));
            return Err(Error::new(cause, "use shorter text"));
        }
        if Size::of_result(op, &exprs, &sizes).characters > MAX_LENGTH {
            let cause = format!("the query could build a text of more than {} characters", thousands(MAX_LENGTH));
            return Err(Error::new(cause, "join, pad or replace less"));
        }
        self.searching += search_surcharge(op, &sizes);
        if self.searching > MAX_SEARCHING {
            return Err(too_complex());
        }
        Ok(self.apply(op, operands, ty))
    }
}
