cmake_minimum_required(VERSION 3.18...3.30)
project(probserve LANGUAGES CXX)

option(PROBSERVE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(PROBSERVE_WERROR "Treat warnings as errors" OFF)
option(PROBSERVE_SKIP_AVX512 "Leave out the AVX-512 kernels, and only check that they compile" OFF)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

include(kernels/kernels.cmake)

nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS kernels/cpu/module.cpp)
target_link_libraries(_native PRIVATE kernels)
install(TARGETS _native LIBRARY DESTINATION probserve)
