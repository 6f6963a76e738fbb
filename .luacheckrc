std = "lua54"
max_line_length = 100

files["tests/"] = { std = "+busted" }
-- Stubs for the C modules name arguments that they never use.
files["lua/types/"] = { unused = false, unused_args = false }
