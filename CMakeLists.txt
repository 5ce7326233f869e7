cmake_minimum_required(VERSION 3.20)
project(endo_pose_nav)

option(IN_PLACE "Leave the Python source, launch/ and config/ in the checkout, as ./run does" OFF)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(std_msgs REQUIRED)

file(GLOB messages RELATIVE "${PROJECT_SOURCE_DIR}" CONFIGURE_DEPENDS msg/*.msg srv/*.srv)
rosidl_generate_interfaces(${PROJECT_NAME} ${messages} DEPENDENCIES geometry_msgs std_msgs)

function(install_executable name module destination)
  configure_file(tools/executable.in "executables/${name}" @ONLY
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  install(PROGRAMS "${PROJECT_BINARY_DIR}/executables/${name}" DESTINATION "${destination}")
endfunction()

foreach(node example_controller inference localizer play prepare_launch record renderer)
  install_executable(${node} ${PROJECT_NAME}.nodes.${node} lib/${PROJECT_NAME})
endforeach()

if(NOT IN_PLACE)
  install_executable(endo-pose-nav ${PROJECT_NAME}.cli.main bin)
  # rosidl has already called ament_python_install_package for this name, and a second call fails.
  install(DIRECTORY ${PROJECT_NAME} DESTINATION "${PYTHON_INSTALL_DIR}"
    PATTERN "__pycache__" EXCLUDE PATTERN "*.pyc" EXCLUDE PATTERN "*.nb[ci]" EXCLUDE)
  install(DIRECTORY config launch DESTINATION share/${PROJECT_NAME} PATTERN "__pycache__" EXCLUDE)
endif()

ament_export_dependencies(rosidl_default_runtime)
ament_package()
