// A model API on loopback, in Anthropic's and OpenAI's dialects, and one GitHub endpoint.
// In each turn the model runs COMMAND with the agent's shell tool, then says "turn over".
// Usage: mock.js PORT LOG COMMAND. Every request is added to LOG.
const fs = require("fs");
const [port, log, command] = process.argv.slice(2);

function stream(response, events) {
  response.writeHead(200, { "content-type": "text/event-stream" });
  response.end(events.map((e) => `event: ${e.type}\ndata: ${JSON.stringify(e)}\n\n`).join(""));
}

function anthropic(request, response) {
  const last = request.messages.filter((message) => message.role === "user").at(-1);
  const hasShell = (request.tools ?? []).some((tool) => tool.name === "Bash");
  const acts = hasShell && !JSON.stringify(last).includes("tool_result");
  const usage = { input_tokens: 1, output_tokens: 1 };
  const [content_block, delta] = acts
    ? [
        { type: "tool_use", id: `toolu_${Date.now()}`, name: "Bash", input: {} },
        { type: "input_json_delta", partial_json: JSON.stringify({ command }) },
      ]
    : [{ type: "text", text: "" }, { type: "text_delta", text: "turn over" }];
  const message = { id: `msg_${Date.now()}`, type: "message", role: "assistant", content: [] };
  stream(response, [
    { type: "message_start", message: { ...message, model: request.model, usage } },
    { type: "content_block_start", index: 0, content_block },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: acts ? "tool_use" : "end_turn" }, usage },
    { type: "message_stop" },
  ]);
}

function openai(request, response) {
  const id = `id_${Date.now()}`;
  const item =
    request.input.at(-1).type === "function_call_output"
      ? { type: "message", id, role: "assistant", content: [{ type: "output_text", text: "turn over" }] }
      : { type: "function_call", call_id: id, name: "exec_command", arguments: JSON.stringify({ cmd: command }) };
  stream(response, [
    { type: "response.created", response: { id } },
    { type: "response.output_item.done", item },
    { type: "response.completed", response: { id } },
  ]);
}

require("http")
  .createServer(async (request, response) => {
    let body = "";
    for await (const chunk of request) body += chunk;
    fs.appendFileSync(log, `${request.url} ${request.headers.authorization} ${body}\n`);
    if (/\/v1\/messages(\?|$)/.test(request.url)) anthropic(JSON.parse(body), response);
    else if (request.url.endsWith("/responses")) openai(JSON.parse(body), response);
    else if (!request.headers.authorization?.includes("mock-token")) response.writeHead(401).end();
    else response.setHeader("content-type", "application/json").end('{"login":"tester"}');
  })
  .listen(port, "127.0.0.1", () => console.log("listening"));
