weft_module(base LIBRARIES fmt::fmt Threads::Threads)
