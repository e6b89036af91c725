//! Which kernel to run, as a small value that prints as its CUDA C. Sizes, strides and users'
//! numbers are parameters and never part of it.

mod expression;

use std::fmt::{self, Display, Formatter};

use smallvec::SmallVec;
use tenrec_core::DType;
use tenrec_core::expr::Fold;

pub use expression::{Access, Expression};

macro_rules! embed {
    ($($name:tt)+) => { include_str!(concat!("../../../../kernels/", $($name)+)) };
}

const PRELUDE: &str = embed!("prelude.cuh");
const TYPES: &str = embed!("types.cuh");
const REAL: &str = embed!("real.cuh");
const COMPLEX: &str = embed!("complex.cuh");
const COMPLEX_FUNCTIONS: &str = embed!("complex_functions.cuh");
const SPACE: &str = embed!("space.cuh");
const FAULTS: &str = embed!("faults.cuh");
const FOLDS: &str = embed!("folds.cuh");
const ORDER: &str = embed!("order.cuh");
const ATOMIC: &str = embed!("atomic.cuh");
const EXPRESSION: &str = embed!("expression.cuh");

macro_rules! templates {
    ($($variant:ident $name:literal $threads:literal [$($header:ident),*],)+) => {
        /// A file in `kernels/`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Template { $($variant,)+ }

        impl Template {
            /// The usual size of its blocks.
            pub const fn threads(self) -> usize {
                match self { $(Self::$variant => $threads,)+ }
            }

            fn name(self) -> &'static str {
                match self { $(Self::$variant => concat!("tenrec_", $name),)+ }
            }

            fn files(self) -> &'static [&'static str] {
                match self { $(Self::$variant => &[PRELUDE, TYPES, $($header,)* embed!($name, ".cu")],)+ }
            }
        }
    };
}

templates! {
    Map "map" 256 [REAL, COMPLEX, COMPLEX_FUNCTIONS, SPACE, FAULTS, EXPRESSION],
    Rows "rows" 128 [REAL, COMPLEX, COMPLEX_FUNCTIONS, SPACE, FAULTS, FOLDS, EXPRESSION],
    Reduce "reduce" 256 [REAL, COMPLEX, COMPLEX_FUNCTIONS, SPACE, FAULTS, FOLDS, EXPRESSION],
    Dot "dot" 256 [REAL, COMPLEX, COMPLEX_FUNCTIONS, SPACE, FAULTS, FOLDS, EXPRESSION],
    JoinParts "join_parts" 256 [REAL, COMPLEX, FOLDS],
    Scan "scan" 256 [REAL, COMPLEX, FOLDS],
    Sort "sort" 512 [ORDER],
    Radix "radix" 256 [ORDER],
    Indexing "indexing" 256 [SPACE, FAULTS, ATOMIC],
    WindowScatter "window_scatter" 256 [REAL, FOLDS, ATOMIC],
    Iota "iota" 256 [],
}

/// One of the folds in `folds.cuh`, of values in a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Folding {
    Values(Fold, DType),
    Extreme { lane: DType, largest: bool, last_tie: bool },
}

/// The value of a macro.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Setting {
    Number(usize),
    Name(&'static str),
    Type(DType),
    Fold(Folding),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Source {
    template: Template,
    /// The size of its blocks.
    pub threads: usize,
    settings: SmallVec<[(&'static str, Setting); 8]>,
    expression: Option<Expression>,
    /// Whether the parameters are too large to pass, and lie in device memory.
    pub indirect: bool,
}

impl Source {
    pub fn new(template: Template) -> Self {
        Self {
            template,
            threads: template.threads(),
            settings: SmallVec::new(),
            expression: None,
            indirect: false,
        }
    }

    pub fn of(template: Template, expression: Expression) -> Self {
        Self { expression: Some(expression), ..Self::new(template) }
    }

    pub fn with(mut self, name: &'static str, setting: Setting) -> Self {
        self.settings.push((name, setting));
        self
    }

    pub fn number(self, name: &'static str, value: impl Into<usize>) -> Self {
        self.with(name, Setting::Number(value.into()))
    }

    pub fn name(&self) -> &'static str {
        self.template.name()
    }
}

impl Display for Source {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (name, threads) = (self.name(), self.threads);
        writeln!(f, "#define THREADS {threads}")?;
        for (name, setting) in &self.settings {
            writeln!(f, "#define {name} {setting}")?;
        }
        if let Some(expression) = &self.expression {
            expression.fmt(f)?;
        }
        // Every kernel would take longer to compile with these.
        let mut terms = self.expression.iter().flat_map(|expression| &expression.expr.terms);
        let complex = terms.any(|term| term.dtype.is_complex());
        let mut files =
            self.template.files().iter().filter(|&&file| complex || file != COMPLEX_FUNCTIONS);
        files.try_for_each(|file| f.write_str(file))?;
        let (parameter, argument) = if self.indirect {
            ("const Params* p", "*p")
        } else {
            ("const __grid_constant__ Params p", "p")
        };
        writeln!(
            f,
            "extern \"C\" __global__ void __launch_bounds__({threads}) {name}({parameter}) {{ await_earlier_kernels(); run({argument}); }}"
        )
    }
}

/// The kernels name types and folds as the engine's enums do.
impl Display for Setting {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(n) => write!(f, "{n}"),
            Self::Name(name) => f.write_str(name),
            Self::Type(dtype) => write!(f, "{dtype:?}"),
            Self::Fold(Folding::Values(fold, lane)) => write!(f, "{fold:?}<{lane:?}>"),
            Self::Fold(Folding::Extreme { lane, largest, last_tie }) => {
                write!(f, "Extreme<{lane:?}, {largest}, {last_tie}>")
            }
        }
    }
}
