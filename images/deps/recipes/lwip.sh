# shellcheck shell=bash
# Nothing is built here. lwIP's code depends on our options and patches, so the Makefile compiles
# it from src/lwip.
