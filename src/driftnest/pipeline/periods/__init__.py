"""Sum rows up by the clock, and turn a table in long form into a wide one."""
