//! Input pipelines, strings, tables and codecs.
