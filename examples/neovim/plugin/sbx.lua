if vim.g.loaded_sbx then
  return
end
vim.g.loaded_sbx = true

vim.api.nvim_create_user_command("Sbx", function(call)
  require("sbx.commands").execute(call)
end, {
  nargs = "*",
  bang = true,
  desc = "Run commands in a sandbox, and review their changes",
  complete = function(lead, line, position)
    return require("sbx.complete").candidates(lead, line:sub(1, position))
  end,
})
