# A script that writes OUTPUT: for each file of FOLDER, a C++ initializer {"name", R"(text)"}.
file(GLOB paths ${FOLDER}/*)
set(entries "")
foreach(path IN LISTS paths)
  get_filename_component(name ${path} NAME)
  file(READ ${path} text)
  string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "${entries}")
