//! Recall from many memories, beside a plain scan of them and beside recall from a tenth as many.

use std::cell::Cell;

use belay_agent::memory::{Memories, Memory, Scope};
use rusqlite::Connection;

use crate::measure::{line, medians, row, time};
use crate::place::Place;

const VOCABULARY: f64 = 30_000.0;
const QUERIES: usize = 200;

struct Set {
    store: Memories,
    db: Connection,
    /// Four words of one memory, of any age, and that memory's text.
    queries: Vec<(String, String)>,
}

impl Set {
    /// Twelve words to a memory, by Zipf's law. The commonest fifty are left out, as stop words would be.
    fn new(place: &Place, size: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(8);
        let mut word = || format!("w{:05}", (50.0 * (VOCABULARY / 50.0).powf(random.f64())) as u32);
        let texts: Vec<_> = (0..size).map(|_| [(); 12].map(|()| word()).join(" ")).collect();
        let path = place.path(&format!("{size}.db"));
        let store = Memories::open(&path).unwrap();
        for batch in texts.chunks(1000) {
            store
                .add_all(batch.iter().map(|text| Memory { text: text.clone(), ..Memory::default() }))
                .unwrap();
        }
        let query = |text: &String| (text.split(' ').take(4).collect::<Vec<_>>().join(" "), text.clone());
        let queries = texts.iter().step_by(size / QUERIES).map(query).collect();
        Self { store, db: Connection::open(path).unwrap(), queries }
    }

    fn recall(&self, query: usize) -> bool {
        let (words, wanted) = &self.queries[query % QUERIES];
        let found = self.store.recall(words, None, &Scope::default()).unwrap();
        found.iter().take(5).any(|memory| memory.text == *wanted)
    }

    /// The cheapest scan that ranks: SQLite counts the query's words in each text.
    fn scan(&self, query: usize) -> usize {
        let sql = "SELECT id FROM entries
            ORDER BY (instr(text, ?) > 0) + (instr(text, ?) > 0) + (instr(text, ?) > 0) + (instr(text, ?) > 0) DESC LIMIT 5";
        let words = rusqlite::params_from_iter(self.queries[query % QUERIES].0.split(' '));
        self.db.prepare_cached(sql).unwrap().query_map(words, |row| row.get::<_, i64>(0)).unwrap().count()
    }
}

pub fn recall() {
    let place = Place::new("recall");
    let ([small, large], found) = ([10_000, 100_000].map(|size| Set::new(&place, size)), Cell::new(0));
    let [recall, scan, tenth] = medians(QUERIES, |query| {
        let recall = time(|| found.set(found.get() + usize::from(large.recall(query) && query > 0)));
        [recall, time(|| large.scan(query)), time(|| small.recall(query))]
    });
    row("Recall from 100,000 memories, and a scan", [recall, scan], 0.1);
    row("Recall from 100,000, and from 10,000", [recall, tenth], 2.0);
    line(
        ["  its memory was among the best five", &format!("{} of {QUERIES}", found.get()), "", "", ""],
        None,
    );
}
