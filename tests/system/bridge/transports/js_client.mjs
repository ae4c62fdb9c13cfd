// A conversation with the survey agent through @a2a-js/sdk 1.x.
// Arguments: its address, a key, the card's public key, the binding.
import { createPublicKey, randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { SendMessageRequest, TaskState, verifyAgentCardSignature } from "@a2a-js/sdk";
import { ClientFactory, ClientFactoryOptions } from "@a2a-js/sdk/client";
import { TaskNotFoundError } from "@a2a-js/sdk/errors";

const [url, key, publicKey, binding] = process.argv.slice(2);
const options = { serviceParameters: { Authorization: `Bearer ${key}` } };
const preferring = ClientFactoryOptions.createFrom(ClientFactoryOptions.default, { preferredTransports: [binding] });
// It resolves the card's path against the address, so the address must end in a slash.
const client = await new ClientFactory(preferring).createFromUrl(`${url}/`);
if (client.transport.protocolName !== binding) throw new Error(`It chose ${client.transport.protocolName}`);
const card = await (await fetch(`${url}/.well-known/agent-card.json`)).json();
await verifyAgentCardSignature(async () => createPublicKey(readFileSync(publicKey)))(card);

const saying = (text, taskId) =>
  SendMessageRequest.fromJSON({ message: { messageId: randomUUID(), role: "ROLE_USER", parts: [{ text }], taskId } });
const textOf = (holder) => holder.parts[0].content.value;

async function all(events) {
  const values = [];
  for await (const event of events) values.push(event.payload.value);
  return values;
}

const first = await all(client.sendMessageStream(saying("帽子 👒"), options));
const { id } = first[0];
const second = await client.sendMessage(saying("rød", id), options);
const done = await all(client.sendMessageStream(saying("كبير", id), options));
const read = await client.getTask({ id }, options);
const other = { id: (await client.sendMessage(saying("caps"), options)).id };
const events = client.resubscribeTask(other, options);
await events.next();
const cancelled = await client.cancelTask(other, options);
const seen = (await all(events)).at(-1);

console.log(
  JSON.stringify({
    questions: [first.at(-1), second].map((each) => textOf(each.status.message)),
    results: [done.find((each) => each.artifact).artifact, read.artifacts[0]].map(textOf),
    cancelled: [cancelled, seen].map((each) => each.status.state === TaskState.TASK_STATE_CANCELED),
    missing: await client.getTask({ id: "nope" }, options).catch((error) => error instanceof TaskNotFoundError),
  }),
);
