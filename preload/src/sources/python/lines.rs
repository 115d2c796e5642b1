//! Finding an instruction's line in a code object's table. CPython's own function for that could
//! not be trusted with a code object that a signal has caught being freed.

/// How many lines after the code's first. `offset` is in bytes of bytecode.
pub fn find(minor: u32, mut table: impl Iterator<Item = u8>, offset: u64) -> Option<i64> {
    let (mut line, mut end) = (0, 0);
    loop {
        let Some(first) = table.next() else { return (minor == 9).then_some(line) };
        let (bytes, step) = match minor {
            ..=10 => (first.into(), (table.next()? as i8).into()),
            _ => (2 * (u64::from(first & 7) + 1), location(first >> 3 & 15, &mut table)?),
        };
        end += bytes;
        // In 3.9 a step comes after its bytes. In 3.10 this one means that they have no line.
        if minor == 9 && end > offset {
            return Some(line);
        }
        line += if (minor, step) == (10, -128) { 0 } else { step };
        if end > offset {
            return Some(line);
        }
    }
}

/// Reads the rest of an entry of this form, and gives its step in lines.
fn location(form: u8, table: &mut impl Iterator<Item = u8>) -> Option<i64> {
    match form {
        ..=9 => table.next().map(|_| 0),
        10..=12 => table.nth(1).map(|_| i64::from(form) - 10),
        13 | 14 => {
            let step = number(table)?;
            (0..3 * (form - 13)).try_for_each(|_| number(table).map(drop))?;
            Some(if step & 1 == 0 { step >> 1 } else { -(step >> 1) })
        }
        _ => Some(0),
    }
}

fn number(table: &mut impl Iterator<Item = u8>) -> Option<i64> {
    let mut value = 0;
    for shift in (0..36).step_by(6) {
        let byte = table.next()?;
        value |= i64::from(byte & 63) << shift;
        if byte & 64 == 0 {
            return Some(value);
        }
    }
    None
}
