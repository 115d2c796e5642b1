//! Telling a run's ranks to pause or to resume. Only the latest order counts.

use std::io;

use super::{Folders, Host, ORDER, Run};

#[derive(Clone, Copy, PartialEq)]
pub struct Order {
    pub is_paused: bool,
    /// A rank that has obeyed shows it in its mark.
    pub(super) id: u64,
}

impl<H: Host> Run<H> {
    /// Ranks keep reading the file, and each miss would cost a listing of the run's folder.
    pub fn prepare_for_orders(&self) {
        if !self.has(ORDER) {
            let _ = self.host.put(&self.folder.join(ORDER), &[]);
        }
    }

    pub fn give_order(&self, is_paused: bool) -> io::Result<Order> {
        let order = Order { is_paused, id: self.host.random() };
        self.host
            .replace(&self.folder.join(ORDER), format!("{is_paused} {}", order.id).as_bytes())?;
        Ok(order)
    }

    pub fn order(&self) -> Option<Order> {
        let text = self.host.text(&self.folder.join(ORDER))?;
        let (is_paused, id) = str::from_utf8(&text).ok()?.split_once(' ')?;
        Some(Order { is_paused: is_paused.parse().ok()?, id: id.parse().ok()? })
    }
}
