"""Jobs built on the converter and the runtime."""
