//! A generated program, independent of the syntax in which it is printed.

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Language {
    C,
    #[value(name = "c++")]
    Cpp,
    Rust,
}

impl Language {
    pub fn from_seed(seed: u32) -> Self {
        [Self::C, Self::Cpp, Self::Rust][seed as usize % 3]
    }

    pub fn get_name(self) -> &'static str {
        ["c", "c++", "rust"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    U8,
    U16,
    U32,
    U64,
    U128,
    F32,
    F64,
    LongDouble,
    U16x4,
    U32x4,
    F32x4,
}

impl Type {
    /// Its name in `runtime/prelude.h` and in `runtime/runtime.rs`.
    pub fn get_name(self) -> &'static str {
        ["u8", "u16", "u32", "u64", "u128", "f32", "f64", "flong", "u16x4", "u32x4", "f32x4"]
            [self as usize]
    }

    /// The width of a scalar integer.
    pub fn get_bit_count(self) -> Option<u32> {
        (self as u32 <= Self::U128 as u32).then(|| 8 << self as u32)
    }

    /// The type of each element of a vector.
    pub fn get_lane_type(self) -> Option<Self> {
        match self {
            Self::U16x4 => Some(Self::U16),
            Self::U32x4 => Some(Self::U32),
            Self::F32x4 => Some(Self::F32),
            _ => None,
        }
    }

    /// Whether it holds floats. Those always stay between 0 and 65536.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64 | Self::LongDouble | Self::F32x4)
    }
}

/// An operation on two values of one type. Integers wrap around.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Xor,
    And,
    /// By the second operand with its lowest bit set.
    Divide,
    /// By the low three bits of the second operand.
    ShiftLeft,
    /// Half the sum of two floats.
    Average,
    /// The product of two floats, divided by 65536.
    ScaledProduct,
    /// Two lanes of each vector.
    Shuffle,
}

#[derive(Clone)]
pub struct Expression {
    pub result_type: Type,
    pub kind: ExpressionKind,
}

#[derive(Clone)]
pub enum ExpressionKind {
    Variable(usize),
    Constant(u64),
    /// An element of a global array, by the low four bits of a `u32`.
    TableEntry(Box<Expression>),
    /// Between scalars. An integer becomes a float only from `u16`, and a float only a `u32`.
    Cast(Box<Expression>),
    /// From a narrower integer.
    SignExtend(Box<Expression>),
    Splat(Box<Expression>),
    Lane(Box<Expression>, u32),
    ShiftRight(Box<Expression>, u32),
    Binary(Operator, Box<[Expression; 2]>),
    Select(Box<Condition>, Box<[Expression; 2]>),
    Call(String, Vec<Expression>),
}

/// Whether the first of two scalars of one type is less than the second.
pub type Condition = [Expression; 2];

/// What an inline assembly statement does to its variable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AssemblyKind {
    /// Adds the input, with `+r`.
    ReadWrite,
    /// Adds the input, with an input that names the output's number.
    MatchedInput,
    /// Writes an early-clobber output before it reads the input.
    EarlyClobber,
    /// Adds the input in this register.
    FixedRegister(&'static str),
    /// Passes a float or a vector through a register.
    Float,
}

pub struct Assembly {
    pub kind: AssemblyKind,
    pub variable: usize,
    pub input: Expression,
    /// Further read-write operands, which the template leaves alone.
    pub idle_operands: Vec<usize>,
    /// The statement overwrites those that are integer registers.
    pub clobbers: Vec<&'static str>,
}

pub enum Statement {
    Assign(usize, Expression),
    If(Condition, Block, Block),
    /// Runs two to five times, by the low bits of a `u32`.
    Loop(Expression, Block),
    ContinueIf(Condition),
    /// On the low three bits of a `u32`. Each arm says whether it falls through to the next.
    Switch(Expression, Vec<(Block, bool)>),
    /// To one of four arms, by the low bits of a `u32`.
    ComputedGoto(Expression, [Block; 4]),
    Assembly(Assembly),
    /// Skips `body` if `selector` is even. Otherwise it increments `output`, which the label
    /// never reads: LLVM 22 may spill an output only on the path that falls through.
    AssemblyGoto {
        selector: Expression,
        output: Option<usize>,
        clobbers: Vec<&'static str>,
        body: Block,
    },
    /// Fills an array whose size depends on `size`, runs `body`, and adds an element to `variable`.
    /// With a `condition` the array comes from `alloca` or is global; without, it is a VLA.
    StackArray {
        condition: Option<Condition>,
        size: Expression,
        variable: usize,
        body: Block,
    },
    /// `handler` runs after a `longjmp`, and first assigns each variable that `body` may modify.
    Setjmp {
        buffer_index: usize,
        body: Block,
        handler: Block,
    },
    /// In C++, `handler` sees only some exceptions unless it `catches_all`.
    Try {
        body: Block,
        handler: Block,
        catches_all: bool,
    },
    /// A scope with an object whose destructor records a `u32`.
    Guard(Expression, Block),
}

pub type Block = Vec<Statement>;

pub struct Function {
    pub name: String,
    pub variables: Vec<Type>,
    pub body: Block,
}

impl Function {
    /// The field of `State` from which `variable` is loaded, and to which it is stored at the end.
    pub fn get_state_field(&self, variable: usize) -> String {
        let variable_type = self.variables[variable];
        let index = self.variables[..variable].iter().filter(|&&it| it == variable_type).count();
        format!("{}_values[{index}]", variable_type.get_name())
    }
}

pub struct Program {
    pub seed: u32,
    /// Its variables are its parameters, and it returns the `u32`.
    pub callee: Option<(Function, Expression)>,
    /// Its variables come from `State`.
    pub entry: Function,
}
