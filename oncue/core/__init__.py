"""Events, the action state graph, settings and errors. Pure: no I/O."""
