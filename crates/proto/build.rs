//! Compiles `proto/` to Rust structs, and to the tables of field names that drive the text format.

use std::{collections::HashMap, env, error::Error, fmt::Write, fs, path::Path};

use prost_types::{
    DescriptorProto, EnumDescriptorProto, FileDescriptorSet,
    field_descriptor_proto::{Label, Type},
};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files = protox::compile(["model.proto", "checkpoint.proto", "example.proto", "event.proto"], ["proto"])?;
    fs::write(Path::new(&env::var("OUT_DIR")?).join("schema.rs"), schema(&files)?)?;
    prost_build::Config::new().bytes(["."]).btree_map(["."]).compile_fds(files)?;
    Ok(())
}

/// Every message and enum, nested ones included, with its fully qualified name.
#[derive(Default)]
struct Types<'a> {
    messages: Vec<(String, &'a DescriptorProto)>,
    enums: Vec<(String, &'a EnumDescriptorProto)>,
}

impl<'a> Types<'a> {
    fn add(&mut self, scope: &str, messages: &'a [DescriptorProto], enums: &'a [EnumDescriptorProto]) {
        self.enums.extend(enums.iter().map(|item| (format!("{scope}.{}", item.name()), item)));
        for message in messages {
            let name = format!("{scope}.{}", message.name());
            self.add(&name, &message.nested_type, &message.enum_type);
            self.messages.push((name, message));
        }
    }
}

fn schema(files: &FileDescriptorSet) -> Result<String, std::fmt::Error> {
    let mut types = Types::default();
    for file in &files.file {
        types.add(".tensorflow", &file.message_type, &file.enum_type);
    }
    let messages = types.messages.iter().map(|(name, _)| name.as_str()).zip(0..);
    let index: HashMap<&str, usize> =
        messages.chain(types.enums.iter().map(|(name, _)| name.as_str()).zip(0..)).collect();

    let mut out = String::from("pub(super) static MESSAGES: &[Schema] = &[\n");
    for (_, message) in &types.messages {
        writeln!(out, "Schema {{ name: {:?}, fields: &[", message.name())?;
        for field in &message.field {
            let kind = match field.r#type() {
                kind @ (Type::Message | Type::Enum) => format!("{kind:?}({})", index[field.type_name()]),
                kind => format!("{kind:?}"),
            };
            let (name, number, repeated) = (field.name(), field.number(), field.label() == Label::Repeated);
            writeln!(out, "Field {{ name: {name:?}, number: {number}, kind: Kind::{kind}, repeated: {repeated} }},")?;
        }
        out.push_str("] },\n");
    }
    out.push_str("];\npub(super) static ENUMS: &[&[(&str, i32)]] = &[\n");
    for (_, item) in &types.enums {
        writeln!(out, "&{:?},", item.value.iter().map(|value| (value.name(), value.number())).collect::<Vec<_>>())?;
    }
    out.push_str("];\n");
    for message in files.file.iter().flat_map(|file| &file.message_type) {
        let (name, at) = (message.name(), index[format!(".tensorflow.{}", message.name()).as_str()]);
        writeln!(out, "impl TextMessage for crate::{name} {{ const SCHEMA: usize = {at}; }}")?;
    }
    Ok(out)
}
