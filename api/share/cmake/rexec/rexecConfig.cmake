# find_package(rexec) gives rexec::rexec for C and C++ and, if Fortran is enabled, rexec::fortran.
get_filename_component(rexec_INCLUDE_DIR "${CMAKE_CURRENT_LIST_DIR}/../../../include" ABSOLUTE)

if(NOT TARGET rexec::rexec)
  add_library(rexec::rexec INTERFACE IMPORTED)
  set_target_properties(rexec::rexec PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${rexec_INCLUDE_DIR}"
    INTERFACE_LINK_LIBRARIES "${CMAKE_DL_LIBS}")
endif()

# A module file suits only the compiler that made it, so the project builds its own.
if(CMAKE_Fortran_COMPILER_LOADED AND NOT TARGET rexec_fortran)
  add_library(rexec_fortran STATIC EXCLUDE_FROM_ALL "${rexec_INCLUDE_DIR}/rexec.f90")
  set_target_properties(rexec_fortran PROPERTIES
    Fortran_MODULE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/rexec_modules"
    POSITION_INDEPENDENT_CODE ON)
  target_include_directories(rexec_fortran PUBLIC "${CMAKE_CURRENT_BINARY_DIR}/rexec_modules")
  target_link_libraries(rexec_fortran PUBLIC ${CMAKE_DL_LIBS})
  add_library(rexec::fortran ALIAS rexec_fortran)
endif()

# rexec_embed(TARGET [OPTIONS...]) makes an executable record itself, as `rexec embed` does.
function(rexec_embed target)
  get_target_property(type ${target} TYPE)
  if(NOT type STREQUAL "EXECUTABLE")
    message(FATAL_ERROR "rexec_embed: ${target} is no executable")
  endif()
  get_target_property(headers rexec::rexec INTERFACE_INCLUDE_DIRECTORIES)
  find_program(REXEC_EXECUTABLE rexec HINTS "${headers}/../bin")
  if(NOT REXEC_EXECUTABLE)
    message(FATAL_ERROR "rexec_embed: there is no rexec command; set REXEC_EXECUTABLE")
  endif()
  # Unlike ARGN, this keeps a semicolon within a pattern.
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "")
  set(object "${CMAKE_CURRENT_BINARY_DIR}/${target}.rexec.o")
  add_custom_command(OUTPUT "${object}"
    COMMAND "${REXEC_EXECUTABLE}" embed ${given_UNPARSED_ARGUMENTS} --object -o "${object}"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    DEPENDS "${REXEC_EXECUTABLE}"
    VERBATIM)
  target_sources(${target} PRIVATE "${object}")
endfunction()
