"""Reading and editing OpenVINO's graphs."""
