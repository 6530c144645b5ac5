# The kernels for AArch64, behind a program that takes calls on its standard input.
cmake_minimum_required(VERSION 3.18...3.30)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
project(emulated LANGUAGES CXX)

include(../../kernels/kernels.cmake)
add_executable(runner runner.cpp)
target_link_libraries(runner PRIVATE kernels -static)
