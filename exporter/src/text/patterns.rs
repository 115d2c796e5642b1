//! The main loop's steps, and the files.

use bytesize::ByteSize;
use rexec_analysis::humanize::duration;
use rexec_analysis::report::{FileUse, Steps};

use super::{MAX_ROWS, Screen};

pub fn steps(screen: &mut Screen, steps: &Steps) {
    let sentences = [Some(steps.summary()), steps.trend(), steps.slowest()].into_iter().flatten();
    screen.paragraph("Steps       ", &Vec::from_iter(sentences).join(" "));
}

pub fn files(screen: &mut Screen, files: &[FileUse]) {
    if !files.is_empty() {
        let [reads, read, writes, written, others] =
            ["reads", "read", "writes", "written", "others"];
        screen.heading(&format!(
            "{:9} {reads:>9} {read:>10} {writes:>9} {written:>10} {others:>9}",
            "Files"
        ));
    }
    for it @ FileUse { name, reads, writes, other_calls, .. } in
        files.iter().take(screen.rows(MAX_ROWS))
    {
        let [read, written] = [it.read_bytes, it.written_bytes].map(|it| ByteSize(it).to_string());
        let many =
            if it.file_count > 1 { format!(" ({} files)", it.file_count) } else { String::new() };
        let seconds = duration(it.seconds);
        let figures = format!(
            "{seconds:>9} {reads:>9} {read:>10} {writes:>9} {written:>10} {other_calls:>9}"
        );
        screen.named_row(&figures, &format!("{name}{many}"));
    }
}
