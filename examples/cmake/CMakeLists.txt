# cmake -S examples/cmake -B build/cmake && cmake --build build/cmake && build/cmake/overdrive
cmake_minimum_required(VERSION 3.18)
project(overdrive CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# To build without Python, commit the generated files, and drop the lines that make them.
find_package(Python REQUIRED COMPONENTS Interpreter)
set(GENERATED "${CMAKE_CURRENT_BINARY_DIR}/generated")
add_custom_command(
  # kgen leaves unchanged files alone, so a stamp records that it has run.
  OUTPUT "${GENERATED}/stamp"
  BYPRODUCTS "${GENERATED}/acts.cpp" "${GENERATED}/acts.h" "${GENERATED}/acts_simd.h"
  COMMAND Python::Interpreter -m kgen export "${CMAKE_CURRENT_SOURCE_DIR}/acts.py" -o "${GENERATED}"
          --dtype float32 --uniform drive
  COMMAND "${CMAKE_COMMAND}" -E touch "${GENERATED}/stamp"
  DEPENDS acts.py
  VERBATIM)
add_custom_target(export_acts DEPENDS "${GENERATED}/stamp")

add_executable(overdrive main.cpp "${GENERATED}/acts.cpp")
target_include_directories(overdrive PRIVATE "${GENERATED}")
target_compile_features(overdrive PRIVATE cxx_std_17)
add_dependencies(overdrive export_acts)
