//! `lookup(x, [edges], [values])`, which carries a table of any size as one node.

use std::sync::Arc;

use sqlparser::ast;
use veilsum_common::Error;

use super::{Binder, Typed, excerpt};
use crate::expr::{Expr, Op, Steps};
use crate::value::{Type, Value};

const EXAMPLE: &str = "write it like lookup(hour(time), [0, 7, 23], [0.09, 0.28, 0.09])";

impl Binder<'_> {
    pub(super) fn lookup(&mut self, key: &ast::Expr, edges: &ast::Expr, values: &ast::Expr) -> Result<Typed, Error> {
        let mut edges = self.list(edges)?;
        edges.push(self.expression(key)?);
        let (mut edges, _) = self.unify(edges)?;
        let key = edges.pop().expect("the key was added last");
        let values = self.list(values)?;
        let (values, ty) = self.unify(values)?;
        let (edges, values) = (constants(edges)?, constants(values)?);
        if edges.len() != values.len() {
            let cause = format!("a lookup has {} edges and {} values", edges.len(), values.len());
            return Err(Error::new(cause, "give one value for each edge"));
        }
        if edges.contains(&Value::Null) || !edges.is_sorted_by(|one, next| one < next) {
            let fix = "sort them, with text in bytewise order, and leave out repeats and NULL";
            return Err(Error::new("the edges of a lookup do not rise", fix));
        }
        // Equal tables are shared, so that comparing them is quick.
        let steps = Arc::new(Steps::new(edges, values));
        let steps = self.tables.get(&steps).cloned().unwrap_or(steps);
        self.tables.insert(Arc::clone(&steps));
        Ok(self.apply(Op::Lookup, [key, Typed { expr: Expr::Steps(steps), ty: Type::Null }], ty))
    }

    fn list(&mut self, source: &ast::Expr) -> Result<Vec<Typed>, Error> {
        let ast::Expr::Array(list) = source else {
            return Err(Error::new(format!("lookup needs a list, and not {}", excerpt(source)), EXAMPLE));
        };
        list.elem.iter().map(|item| self.expression(item)).collect()
    }
}

fn constants(list: Vec<Typed>) -> Result<Vec<Value>, Error> {
    let constant = |item: Typed| match item.expr {
        Expr::Const(value) => Ok(value),
        _ => Err(Error::new("the edges and values of a lookup must be constants", EXAMPLE)),
    };
    list.into_iter().map(constant).collect()
}
