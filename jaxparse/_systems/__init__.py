"""Systems: a model joined with its search and its loss, behind the one seam that training sees."""

from jaxparse._systems.building import new_system, restore_system
from jaxparse._systems.protocol import Params, Request, System

__all__ = ["Params", "Request", "System", "new_system", "restore_system"]
