cmake_minimum_required(VERSION 3.13)
project(embedded Fortran)
find_package(rexec 0.1 REQUIRED)

add_compile_options(-fno-inline)
add_executable(relax ../../own/relax.f90)
rexec_embed(relax --quiet --instrument "grid::relax;residual")
