//! The text forms of spatial values and vectors.

const SHAPES: [&str; 7] =
    ["POINT", "LINESTRING", "POLYGON", "MULTIPOINT", "MULTILINESTRING", "MULTIPOLYGON", "GEOMETRYCOLLECTION"];

/// Two-dimensional well-known text as little-endian well-known binary.
pub fn wkb(text: &str) -> Option<Vec<u8>> {
    let spaced = text.to_uppercase().replace('(', " ( ").replace(')', " ) ").replace(',', " , ");
    let mut wkt = Wkt { words: spaced.split_whitespace().rev().collect(), out: Vec::new() };
    wkt.tagged()?;
    wkt.words.is_empty().then_some(wkt.out)
}

struct Wkt<'a> {
    words: Vec<&'a str>,
    out: Vec<u8>,
}

impl Wkt<'_> {
    fn eat(&mut self, word: &str) -> Option<()> {
        self.words.pop_if(|next| *next == word).map(drop)
    }

    fn tagged(&mut self) -> Option<()> {
        let word = self.words.pop()?;
        self.shape(SHAPES.iter().position(|shape| *shape == word)? as u8 + 1)
    }

    fn shape(&mut self, code: u8) -> Option<()> {
        self.out.extend([1, code, 0, 0, 0]);
        match code {
            1 if self.eat("(").is_some() => self.coordinates().and_then(|()| self.eat(")")),
            1 => self.coordinates(),
            2 => self.counted(Self::coordinates),
            3 => self.counted(|wkt| wkt.counted(Self::coordinates)),
            7 => self.counted(Self::tagged),
            _ => self.counted(|wkt| wkt.shape(code - 3)),
        }
    }

    fn coordinates(&mut self) -> Option<()> {
        for _ in 0..2 {
            self.out.extend(self.words.pop()?.parse::<f64>().ok()?.to_le_bytes());
        }
        Some(())
    }

    fn counted(&mut self, item: impl Fn(&mut Self) -> Option<()>) -> Option<()> {
        let at = self.out.len();
        self.out.extend([0; 4]);
        if self.eat("EMPTY").is_some() {
            return Some(());
        }
        self.eat("(")?;
        let mut count = 0u32;
        while count == 0 || self.eat(",").is_some() {
            item(self)?;
            count += 1;
        }
        self.out[at..at + 4].copy_from_slice(&count.to_le_bytes());
        self.eat(")")
    }
}

/// `[1, 2.5]` as a count and that many floats, little-endian.
pub fn vector(text: &str) -> Option<Vec<u8>> {
    let items = text.trim().strip_prefix('[')?.strip_suffix(']')?.split(',');
    let floats: Vec<f32> =
        items.map(|item| item.trim().parse().ok().filter(|f: &f32| f.is_finite())).collect::<Option<_>>()?;
    Some((floats.len() as u32).to_le_bytes().into_iter().chain(floats.iter().flat_map(|f| f.to_le_bytes())).collect())
}
