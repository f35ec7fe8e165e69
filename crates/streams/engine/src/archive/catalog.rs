//! Which files hold what.

use std::ops::Range;

use veilsum_core::codec::{Decode, DecodeError, Encode, Field, Reader, Writer};
use veilsum_core::{fields, formatted, message};
use veilsum_protocol::Stretch;
use veilsum_sfss::RoundSet;
use veilsum_task::{Round, Version};

use crate::archive::directory::File;
use crate::evaluate::{Choice, Scan};
use crate::store::Store;

#[derive(Debug, Default)]
pub(crate) struct Catalog {
    /// The rounds that no shard has in memory. While they are being moved, some shards have more in files.
    pub(crate) archived: RoundSet,
    parts: Vec<Part>,
}

/// Some consecutive enrolments, and their files.
#[derive(Clone, Debug)]
pub(crate) struct Shard {
    pub(crate) number: usize,
    pub(crate) streams: Range<usize>,
    /// The files of keys, each with its tree's number. The files of one tree follow each other through the enrolments.
    pub(super) keys: Vec<(u32, File)>,
    pub(super) rounds: Vec<RoundFile>,
}

impl Field<'_> for Shard {
    fn write(&self, writer: &mut Writer) {
        writer.put_all(&[self.number, self.streams.start, self.streams.len()]);
        writer.put(&self.keys);
        writer.put(&self.rounds);
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let (number, (first, count)): (usize, (usize, usize)) = reader.get()?;
        Ok(Shard { number, streams: first..first.saturating_add(count), keys: reader.get()?, rounds: reader.get()? })
    }
}

#[derive(Clone, Debug)]
pub(super) struct RoundFile {
    pub(super) measure: u16,
    /// The file's rounds, from its first to its last.
    pub(super) span: Range<Round>,
    pub(super) file: File,
}

fields!(RoundFile { measure, span, file });

/// A shard as a query reads it.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub(crate) shard: Shard,
    /// A file never changes for a revision or a withdrawal. Instead, an enrolment's values in one of these stretches no
    /// longer count if they are of a lower generation than it.
    pub(crate) superseded: Vec<(usize, Stretch)>,
}

message!(Part = ExecutorPart.versions(2..=2) { shard, superseded });

/// What a store needs in order to read a shard from its files.
pub(crate) struct Offload {
    pub(crate) part: Part,
    /// For each measure and each of the shard's enrolments, the rounds whose values in the files count.
    pub(crate) live: Vec<Vec<RoundSet>>,
}

/// A shard as the database has it.
#[derive(Clone)]
pub(crate) struct Export {
    pub(crate) shard: Shard,
    /// The version of the task that its enrolments are for.
    pub(crate) version: Version,
    /// For each enrolment, all that the files have, whether or not it still counts.
    pub(crate) filed: Vec<Vec<Stretch>>,
    /// How many of its enrolments have been taken out of the files.
    pub(crate) erased: usize,
}

// Version 1 had only the shard, and for each measure the rounds of each enrolment.
formatted!(Export = ArchiveShard.versions(1..=2));

impl Encode for Export {
    fn write_fields(&self, writer: &mut Writer) {
        writer.put(&self.shard);
        writer.put(&(self.version, self.erased));
        writer.put(&self.filed);
    }
}

impl Decode<'_> for Export {
    fn read_fields(reader: &mut Reader<'_>, version: u8) -> Result<Export, DecodeError> {
        let shard = reader.get()?;
        if version > 1 {
            return Ok(Export { shard, version: reader.get()?, erased: reader.get()?, filed: reader.get()? });
        }
        let mut filed: Vec<Vec<Stretch>> = Vec::new();
        for (outlines, measure) in reader.get::<Vec<Vec<RoundSet>>>()?.into_iter().zip(0..=u16::MAX) {
            filed.resize_with(outlines.len(), Vec::new);
            for (filed, outline) in filed.iter_mut().zip(outlines) {
                filed.extend(outline.ranges().map(|rounds| Stretch { measure, generation: 0, rounds }));
            }
        }
        Ok(Export { shard, version: 0, filed, erased: 0 })
    }
}

impl Catalog {
    pub(crate) fn shards(&self) -> impl DoubleEndedIterator<Item = &Shard> + ExactSizeIterator {
        self.parts.iter().map(|part| &part.shard)
    }

    /// How many enrolments the shards cover.
    pub(crate) fn enrolments(&self) -> usize {
        self.parts.last().map_or(0, |last| last.shard.streams.end)
    }

    pub(crate) fn put(&mut self, part: Part) {
        match self.parts.get_mut(part.shard.number) {
            Some(old) => *old = part,
            None => self.parts.push(part),
        }
    }

    /// Adds to the [superseded](Part::superseded) stretches of an enrolment that has values in files.
    pub(crate) fn supersede(&mut self, stream: usize, stretch: Stretch) {
        let shard = self.parts.partition_point(|part| part.shard.streams.end <= stream);
        // A hollow store has no shards.
        if let Some(part) = self.parts.get_mut(shard) {
            part.superseded.push((stream, stretch));
        }
    }

    /// The shards that the chosen passes read, each with only what they need.
    pub(super) fn parts(&self, scan: Scan<'_>, choice: Choice) -> impl Iterator<Item = Part> {
        let windows_of = |measure: u16| -> RoundSet {
            let passes = scan.job.passes.iter().filter(|pass| choice(pass.source));
            let passes = passes.filter(|pass| pass.source.measure().is_none_or(|own| own == measure));
            passes.flat_map(|pass| pass.windows()).map(|(rounds, _)| rounds.clone()).collect()
        };
        let windows: Vec<RoundSet> = scan.store.measures().filter(|_| !self.parts.is_empty()).map(windows_of).collect();
        let tree_layouts = scan.tree_layouts();
        self.parts.iter().filter_map(move |part| {
            let is_read = |file: &RoundFile| windows[usize::from(file.measure)].first_within(&file.span).is_some();
            part.cut(is_read, |tree| tree_layouts.iter().any(|layout| layout.number == tree))
        })
    }

    /// The files of `rounds` in a stream's shard, if there are any, and the end of the streams for which that holds.
    pub(crate) fn part_with(&self, stream: usize, rounds: &RoundSet) -> (Option<Part>, usize) {
        match self.parts.get(self.parts.partition_point(|part| part.shard.streams.end <= stream)) {
            Some(part) => {
                (part.cut(|file| rounds.first_within(&file.span).is_some(), |_| false), part.shard.streams.end)
            }
            None => (None, usize::MAX),
        }
    }
}

impl Part {
    /// The same with only some files of rounds, if any is left, and the keys of only some trees.
    fn cut(&self, is_read: impl Fn(&RoundFile) -> bool, is_walked: impl Fn(usize) -> bool) -> Option<Part> {
        let Part { shard, superseded } = self;
        let rounds: Vec<RoundFile> = shard.rounds.iter().filter(|file| is_read(file)).cloned().collect();
        let keys = shard.keys.iter().filter(|(tree, _)| is_walked(*tree as usize)).cloned().collect();
        // Files are loaded whole, so this goes by their rounds and not by the windows.
        let loaded: RoundSet = rounds.iter().map(|file| file.span.clone()).collect();
        let is_loaded = |(_, stretch): &&(usize, Stretch)| loaded.first_within(&stretch.rounds).is_some();
        let superseded = superseded.iter().filter(is_loaded).cloned().collect();
        let shard = Shard { number: shard.number, streams: shard.streams.clone(), keys, rounds };
        (!shard.rounds.is_empty()).then_some(Part { shard, superseded })
    }
}

impl Shard {
    pub(crate) fn files(&self) -> impl Iterator<Item = &File> {
        self.keys.iter().map(|(_, file)| file).chain(self.rounds.iter().map(|rounds| &rounds.file))
    }
}

impl Export {
    /// A shard that starts with enrolment `first_stream`, and has nothing yet.
    pub(crate) fn empty(version: Version, number: usize, first_stream: usize) -> Export {
        let shard = Shard { number, streams: first_stream..first_stream, keys: Vec::new(), rounds: Vec::new() };
        Export { shard, version, filed: Vec::new(), erased: 0 }
    }

    /// Forgets the rounds before `first_kept`.
    pub(crate) fn purge(&mut self, first_kept: Round) {
        self.shard.rounds.retain(|file| file.span.end > first_kept);
        for filed in &mut self.filed {
            filed.retain(|stretch| stretch.rounds.end > first_kept);
        }
    }

    /// Whether it is the next shard of one of `stores`, which are being loaded.
    pub(crate) fn follows(&self, stores: &[Store]) -> bool {
        let Shard { number, streams, rounds, .. } = &self.shard;
        stores.get(usize::from(self.version)).is_some_and(|store| {
            let mut measures =
                rounds.iter().map(|file| file.measure).chain(self.filed.iter().flatten().map(|own| own.measure));
            (*number, streams.start) == (store.catalog.parts.len(), store.catalog.enrolments())
                && streams.end <= store.streams()
                && self.filed.len() == streams.len()
                && measures.all(|measure| store.measures().contains(&measure))
        })
    }
}
