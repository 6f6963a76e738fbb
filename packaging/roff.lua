---Turns the Markdown that docs/ is written in into the body of a man page.
local M = {}

---Text that roff prints as it is.
---@param text string
---@return string
function M.escape(text)
  local names = { ["\\"] = "\\e", ["-"] = "\\-", ["'"] = "\\(aq", ["`"] = "\\(ga" }
  names["~"], names["^"], names['"'] = "\\(ti", "\\(ha", "\\(dq"
  text = text:gsub("[\\'`~^\"-]", names):gsub("[\194-\244][\128-\191]+", function(character)
    return ("\\[u%04X]"):format(utf8.codepoint(character))
  end)
  return (text:gsub("^%.", "\\&."))
end

---@alias sbx.PageNamer fun(file: string): string? the man page that a link's target became

---@param text string
---@param page_of sbx.PageNamer
---@return string
local function inline(text, page_of)
  local spans = {}
  -- Code is put aside first, since nothing in it is markup.
  text = text:gsub("`([^`]+)`", function(code)
    spans[#spans + 1] = "\\fB\\%" .. M.escape(code) .. "\\fR"
    return "\1"
  end)
  text = text:gsub("%[([^%]]+)%]%(([^)]*)%)", function(label, target)
    local page = page_of(target:match("^[^#]*"))
    return page and ("%s (**%s**)"):format(label, page) or label
  end)
  text = M.escape(text):gsub("%*%*(.-)%*%*", "\\fB%1\\fR"):gsub("%*(%a[%a ]*)%*", "\\fI%1\\fR")
  return (text:gsub("\1", function()
    return table.remove(spans, 1)
  end))
end

---@param line string
---@return string[]
local function cells_of(line)
  local cells = {}
  for cell in line:gsub("\\|", "\2"):gmatch("|([^|]+)") do
    cells[#cells + 1] = cell:gsub("\2", "|"):match("^%s*(.-)%s*$")
  end
  return cells
end

---Sentences do not fit the columns of a terminal, so each row becomes a tagged paragraph.
---@param out string[]
---@param lines string[]
---@param page_of sbx.PageNamer
local function add_table(out, lines, page_of)
  local heads = cells_of(lines[1])
  for row = 3, #lines do
    local cells, parts = cells_of(lines[row]), {}
    for column = 2, #cells do
      local head = #heads > 2 and "\\fI" .. inline(heads[column], page_of) .. ":\\fR " or ""
      parts[#parts + 1] = cells[column] ~= "" and head .. inline(cells[column], page_of) or nil
    end
    out[#out + 1] = (".TP\n\\&%s\n\\&%s"):format(
      inline(cells[1], page_of),
      table.concat(parts, "\n.br\n")
    )
  end
end

---Splits a page into blocks of lines, each with its kind.
---@param markdown string
---@return { kind: string, [integer]: string }[]
local function blocks_of(markdown)
  local blocks, open = {}, nil
  local function begin(kind, line)
    open = { line, kind = kind }
    blocks[#blocks + 1] = open
  end
  for line in markdown:gmatch("([^\n]*)\n") do
    local is_fence = line:find("^%s*```")
    if open and open.kind == "code" then
      open[#open + 1] = not is_fence and line or nil
      open = not is_fence and open or nil
    elseif is_fence then
      begin("code")
    elseif not line:find("%S") then
      open = nil
    elseif line:find("^#+ ") then
      begin("heading", line)
      open = nil
    elseif line:find("^%- ") or line:find("^%d+%. ") then
      begin("item", line)
    elseif open then
      open[#open + 1] = line:match("%S.*")
    else
      begin(line:find("^|") and "table" or "paragraph", line:match("%S.*"))
    end
  end
  return blocks
end

---@param markdown string
---@param page_of sbx.PageNamer
---@return string title, string body
function M.convert(markdown, page_of)
  local title, out = "", {}
  for _, block in ipairs(blocks_of(markdown)) do
    local text = table.concat(block, " ")
    if block.kind == "heading" then
      local marks, words = text:gsub("`", ""):match("^(#+) (.*)")
      title = #marks == 1 and words or title
      out[#out + 1] = #marks == 1 and ".SH DESCRIPTION"
        or #marks == 2 and ".SH " .. M.escape(words:upper())
        or ".SS " .. M.escape(words)
    elseif block.kind == "code" then
      out[#out + 1] = ".IP \\& 2\n.EX"
      for _, line in ipairs(block) do
        out[#out + 1] = M.escape(line)
      end
      out[#out + 1] = ".EE"
    elseif block.kind == "table" then
      add_table(out, block, page_of)
    elseif block.kind == "item" then
      local mark, words = text:match("^(%S+) (.*)")
      out[#out + 1] = (".IP %s 3\n%s"):format(
        mark == "-" and "\\(bu" or mark,
        inline(words, page_of)
      )
    else
      out[#out + 1] = ".PP\n" .. inline(text, page_of)
    end
  end
  return title, table.concat(out, "\n") .. "\n"
end

return M
