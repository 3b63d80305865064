// The command's code is in libgraphrun.so, so that a package holds the engine, and LLVM, only once.
extern "C" int graphrun_private_main(int argc, const char* const* argv);

int main(int argc, char** argv) { return graphrun_private_main(argc, argv); }
