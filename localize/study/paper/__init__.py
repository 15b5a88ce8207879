"""The bundled study of the paper that this project implements."""
