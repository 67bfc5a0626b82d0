//! Keeps a program's memory apart from the adapter's.
//!
//! The adapter takes its pages with `memory.grow`, and Go, among others, assumes that it owns all the pages there are.
//! So before anything else runs, the memory grows by all that the program may have, which costs nothing until it is
//! touched. The adapter's pages then lie above that, and the program's `memory.size` and `memory.grow` use a counter.

use std::convert::Infallible;

use wasm_encoder::ValType::I32;
use wasm_encoder::reencode::{Error, Reencode, utils};
use wasm_encoder::{
    BlockType, CodeSection, ConstExpr, EntityType, Function, FunctionSection, GlobalSection, GlobalType,
    ImportSection, Instruction, MemArg, MemorySection, Module, SectionId, StartSection, TypeSection,
};
use wasmparser::{CompositeInnerType, ExternalKind, Operator, Parser, Payload, TypeRef};

use super::{EXIT, FULL, PAGE, PREVIEW1, ROOM, SPARE};

type Done = Result<(), Error<Infallible>>;

/// The types that are added after the module's own, as their numbers of parameters and results.
const TYPES: [(usize, usize); 4] = [(0, 0), (1, 1), (2, 1), (4, 1)];
const CHECK_DESCRIPTOR: &str = "fd_fdstat_get";

/// What the module has, and so where the additions go.
#[derive(Default)]
struct Rewriter<'a> {
    types: u32,
    /// The names of its imports, which are all functions.
    imports: Vec<(&'a str, u32)>,
    /// How many imports are added, by which each of its own functions moves.
    shift: u32,
    functions: u32,
    globals: u32,
    start: Option<u32>,
    memories: Vec<wasmparser::MemoryType>,
    /// The one that it exports, which the adapter uses.
    memory: u32,
    /// Exceptions and collected objects live in a heap of their own, which needs its share of the limit.
    has_exceptions: bool,
    has_objects: bool,
}

/// The indices of what is added.
struct Added {
    // Imports.
    room: u32,
    full: u32,
    check_descriptor: u32,
    // Functions.
    start: u32,
    grow: u32,
    write: u32,
    // Globals: how many pages the program has, and how many it can have.
    size: u32,
    ceiling: u32,
}

pub(super) fn rewrite(wasm: &[u8]) -> wasmtime::Result<Vec<u8>> {
    let mut module = Module::new();
    Rewriter::of(wasm)?.parse_core_module(&mut module, Parser::new(0), wasm)?;
    Ok(module.finish())
}

impl<'a> Rewriter<'a> {
    fn of(wasm: &'a [u8]) -> wasmtime::Result<Self> {
        let mut found = Self::default();
        for payload in Parser::new(0).parse_all(wasm) {
            match payload? {
                Payload::TypeSection(groups) => {
                    for ty in groups.into_iter().flatten().flat_map(|group| group.into_types()) {
                        found.types += 1;
                        found.has_objects |= !matches!(ty.composite_type.inner, CompositeInnerType::Func(_));
                    }
                }
                Payload::ImportSection(imports) => {
                    for import in imports.into_imports() {
                        let wasmparser::Import { name, ty: TypeRef::Func(ty), .. } = import? else {
                            continue;
                        };
                        found.imports.push((name, ty));
                    }
                }
                Payload::FunctionSection(functions) => found.functions = functions.count(),
                Payload::GlobalSection(globals) => found.globals = globals.count(),
                Payload::TagSection(_) => found.has_exceptions = true,
                Payload::StartSection { func, .. } => found.start = Some(func),
                Payload::MemorySection(all) => found.memories = all.into_iter().collect::<Result<_, _>>()?,
                Payload::ExportSection(exports) => {
                    let is_memory =
                        |it: &wasmparser::Export| it.kind == ExternalKind::Memory && it.name == "memory";
                    found.memory = exports.into_iter().flatten().find(is_memory).map_or(0, |it| it.index);
                }
                _ => {}
            }
        }
        wasmtime::ensure!(found.memories.len() > found.memory as usize, "it exports no memory");
        found.shift = found.added_imports().len() as u32;
        Ok(found)
    }

    fn type_of(&self, parameters: usize, results: usize) -> u32 {
        self.types + TYPES.iter().position(|ty| *ty == (parameters, results)).expect("a listed type") as u32
    }

    fn own_import(&self, name: &str) -> Option<u32> {
        self.imports.iter().position(|(own, _)| *own == name).map(|index| index as u32)
    }

    fn added_imports(&self) -> Vec<(&'static str, &'static str, u32)> {
        let mut added = vec![("$root", ROOM, self.type_of(1, 1)), ("$root", FULL, self.type_of(0, 0))];
        if self.own_import(CHECK_DESCRIPTOR).is_none() {
            added.push((PREVIEW1, CHECK_DESCRIPTOR, self.type_of(2, 1)));
        }
        added
    }

    /// In the order in which they are written.
    fn added(&self) -> Added {
        let room = self.imports.len() as u32;
        let start = room + self.shift + self.functions;
        Added {
            room,
            full: room + 1,
            check_descriptor: self.own_import(CHECK_DESCRIPTOR).unwrap_or(room + 2),
            start,
            grow: start + 1,
            write: start + 2,
            size: self.globals,
            ceiling: self.globals + 1,
        }
    }

    /// Past this many pages, growing fails as it would on any host.
    fn own_maximum(&self) -> i32 {
        self.memories[self.memory as usize].maximum.unwrap_or(PAGE).min(PAGE - u64::from(SPARE)) as i32
    }

    /// `size = memory.size; ceiling = min(size + room(), maximum); memory.grow(ceiling - size + 1) or full()`
    fn start_function(&mut self) -> Result<Function, Error<Infallible>> {
        let Added { room, full, size, ceiling, .. } = self.added();
        let maximum = self.own_maximum();
        let sixteenths = if self.has_objects { 4 } else { 16 - i32::from(self.has_exceptions) };
        let mut function = Function::new([(1, I32)]);
        let mut code = function.instructions();
        code.memory_size(self.memory).global_set(size);
        code.i32_const(sixteenths).call(room).global_get(size).i32_add().local_tee(0);
        code.i32_const(maximum).local_get(0).i32_const(maximum).i32_lt_u().select().global_set(ceiling);
        // One more page is for `write_function`.
        code.global_get(ceiling).global_get(size).i32_sub().i32_const(1).i32_add().memory_grow(self.memory);
        code.i32_const(-1).i32_eq().if_(BlockType::Empty).call(full).end();
        if let Some(own) = self.start {
            code.call(self.function_index(own)?);
        }
        code.end();
        Ok(function)
    }

    /// `grow(pages)`: -1 past its own maximum, `full()` past the ceiling, and otherwise `size += pages`.
    fn grow_function(&self) -> Function {
        let Added { full, size, ceiling, .. } = self.added();
        let mut function = Function::new([]);
        let mut code = function.instructions();
        code.local_get(0).i32_const(self.own_maximum()).global_get(size).i32_sub().i32_gt_u();
        code.if_(BlockType::Empty).i32_const(-1).return_().end();
        code.local_get(0).global_get(ceiling).global_get(size).i32_sub().i32_gt_u();
        code.if_(BlockType::Empty).call(full).end();
        code.global_get(size).global_get(size).local_get(0).i32_add().global_set(size).end();
        function
    }

    /// The adapter answers a write of no bytes without looking at the descriptor, so this looks:
    /// `fd_write(…) or (if nothing was written, fd_fdstat_get(descriptor, the page at the ceiling))`
    fn write_function(&self) -> Function {
        let Added { check_descriptor, ceiling, .. } = self.added();
        let mut function = Function::new([(1, I32)]);
        let mut code = function.instructions();
        if let Some(write) = self.own_import("fd_write") {
            code.local_get(0).local_get(1).local_get(2).local_get(3).call(write).local_tee(4);
            code.if_(BlockType::Empty).local_get(4).return_().end();
            code.local_get(3).i32_load(MemArg { offset: 0, align: 2, memory_index: self.memory }).i32_eqz();
            code.if_(BlockType::Empty).local_get(0).global_get(ceiling).i32_const(16).i32_shl();
            code.call(check_descriptor).return_().end();
        }
        code.i32_const(0).end();
        function
    }

    fn all_imports(&self) -> ImportSection {
        let own = self.imports.iter().map(|&(name, ty)| match name {
            "proc_exit" => ("$root", EXIT, ty),
            _ => (PREVIEW1, name, ty),
        });
        let mut section = ImportSection::new();
        for (module, name, ty) in own.chain(self.added_imports()) {
            section.import(module, name, EntityType::Function(ty));
        }
        section
    }
}

fn add_counters(globals: &mut GlobalSection) -> &GlobalSection {
    let ty = GlobalType { val_type: I32, mutable: true, shared: false };
    globals.global(ty, &ConstExpr::i32_const(0)).global(ty, &ConstExpr::i32_const(0))
}

impl Reencode for Rewriter<'_> {
    type Error = Infallible;

    fn function_index(&mut self, index: u32) -> Result<u32, Error<Infallible>> {
        let is_import = (index as usize) < self.imports.len();
        Ok(if is_import { index } else { index + self.shift })
    }

    fn start_section(&mut self, _: u32) -> Result<u32, Error<Infallible>> {
        Ok(self.added().start)
    }

    fn instruction<'a>(&mut self, operator: Operator<'a>) -> Result<Instruction<'a>, Error<Infallible>> {
        Ok(match operator {
            Operator::MemorySize { mem } if mem == self.memory => Instruction::GlobalGet(self.added().size),
            Operator::MemoryGrow { mem } if mem == self.memory => Instruction::Call(self.added().grow),
            Operator::Call { function_index }
                if self.imports.get(function_index as usize).is_some_and(|(name, _)| *name == "fd_write") =>
            {
                Instruction::Call(self.added().write)
            }
            other => utils::instruction(self, other)?,
        })
    }

    fn parse_type_section(&mut self, types: &mut TypeSection, own: wasmparser::TypeSectionReader) -> Done {
        utils::parse_type_section(self, types, own)?;
        for (parameters, results) in TYPES {
            types.ty().function(vec![I32; parameters], vec![I32; results]);
        }
        Ok(())
    }

    fn parse_import_section(
        &mut self,
        imports: &mut ImportSection,
        _: wasmparser::ImportSectionReader,
    ) -> Done {
        *imports = self.all_imports();
        Ok(())
    }

    fn parse_function_section(
        &mut self,
        functions: &mut FunctionSection,
        own: wasmparser::FunctionSectionReader,
    ) -> Done {
        utils::parse_function_section(self, functions, own)?;
        functions.function(self.type_of(0, 0)).function(self.type_of(1, 1)).function(self.type_of(4, 1));
        Ok(())
    }

    fn parse_memory_section(
        &mut self,
        memories: &mut MemorySection,
        _: wasmparser::MemorySectionReader,
    ) -> Done {
        for (index, own) in (0..).zip(self.memories.clone()) {
            let maximum = own.maximum.filter(|_| index != self.memory);
            memories.memory(self.memory_type(wasmparser::MemoryType { maximum, ..own })?);
        }
        Ok(())
    }

    fn parse_global_section(
        &mut self,
        globals: &mut GlobalSection,
        own: wasmparser::GlobalSectionReader,
    ) -> Done {
        utils::parse_global_section(self, globals, own)?;
        add_counters(globals);
        Ok(())
    }

    fn parse_code_section(&mut self, code: &mut CodeSection, own: wasmparser::CodeSectionReader) -> Done {
        utils::parse_code_section(self, code, own)?;
        code.function(&self.start_function()?)
            .function(&self.grow_function())
            .function(&self.write_function());
        Ok(())
    }

    /// Only the names still hold, and a module whose names cannot be read runs all the same.
    fn parse_custom_section(
        &mut self,
        module: &mut Module,
        section: wasmparser::CustomSectionReader,
    ) -> Done {
        if section.name() == "name" {
            let _ = utils::parse_custom_section(self, module, section);
        }
        Ok(())
    }

    /// Adds the sections that the module lacks. Every command has types, functions and exports.
    fn intersperse_section_hook(
        &mut self,
        module: &mut Module,
        after: Option<SectionId>,
        before: Option<SectionId>,
    ) -> Done {
        match (after, before) {
            (Some(SectionId::Type), Some(SectionId::Function)) => _ = module.section(&self.all_imports()),
            (Some(after), Some(SectionId::Export)) if after != SectionId::Global => {
                module.section(add_counters(&mut GlobalSection::new()));
            }
            (Some(SectionId::Export), Some(before)) if before != SectionId::Start => {
                module.section(&StartSection { function_index: self.added().start });
            }
            _ => {}
        }
        Ok(())
    }
}
