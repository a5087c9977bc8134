"""What runs on a Jetson's DLA, for `--dla`. The private modules are imported only then."""
