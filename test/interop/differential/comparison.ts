/** Sends the same steps to Slotkeep and to Valkey, and finds a short sequence on which they disagree. */
import type { TestClient, TestServer } from '../../support/index.ts';
import { listKeys } from '../../support/workloads/arg-generator.ts';
import { type ReplyComparator, splitReply } from '../../support/workloads/reply-comparators.ts';
import type { Step, Workloads } from '../../support/workloads/workload.ts';
import type { ReleaseDifferences } from './releases.ts';

interface Difference {
  /** The steps up to the one with the differing reply, or all steps if only the final state differs. */
  steps: Step[];
  command: string[];
  actual: string;
  expected: string;
}

const REPLY_TIMEOUT_MS = 10_000;
const SHRINK_TIMEOUT_MS = 20_000;
/** A pseudo-command whose reply is all keyspace notifications of a run. */
const NOTIFICATIONS = ['(notifications)'];
const NO_REPLY = '(no reply)';

export class Comparison {
  private readonly servers: [actual: TestServer, expected: TestServer];
  private readonly protocol: number;
  private readonly agreements: Record<string, ReplyComparator>;
  private readonly inspection: Step;
  private readonly comparesEvents: boolean;
  private readonly release: ReleaseDifferences;

  /** `all` defines how replies may differ. `running` are the families whose keys are compared at the end. */
  constructor(
    slotkeepServer: TestServer,
    referenceServer: TestServer,
    protocol: number,
    all: Workloads,
    running: Workloads,
    release: ReleaseDifferences,
  ) {
    this.release = release;
    this.servers = [slotkeepServer, referenceServer];
    this.protocol = protocol;
    this.comparesEvents = [...running.values()].every((workload) => workload.hasSameEvents);
    this.agreements = Object.assign({}, ...[...all.values()].map((workload) => workload.comparators));
    const reads = listKeys([...running.keys()]).flatMap((key) =>
      [...new Set([...running.values(), all.get('keys')])].flatMap((workload) => workload?.inspect?.(key) ?? []),
    );
    this.inspection = [...reads.map((args) => args.map(String)), ['DBSIZE']];
  }

  /** Resolves to undefined if the servers agree, and otherwise to a report of the shrunk sequence and both replies. */
  async check(steps: Step[]): Promise<string | undefined> {
    const difference = await this.findDifference(steps.filter((step) => !this.release.skipsStep(step)));
    if (difference === undefined) return undefined;
    const hasMissingReply = difference.actual === NO_REPLY || difference.expected === NO_REPLY;
    const { steps: shortest, command, actual, expected } = hasMissingReply ? difference : await this.shrink(difference);
    return [
      ...shortest.flat().slice(-60).map(formatCommand),
      `The replies to ${formatCommand(command)} differ.`,
      `  Slotkeep: ${quote(actual, 1000)}`,
      `  Valkey:   ${quote(expected, 1000)}`,
      ...(hasMissingReply ? [`The end of Slotkeep's log:\n${this.servers[0].log.slice(-2000)}`] : []),
    ].join('\n');
  }

  private async findDifference(steps: Step[]): Promise<Difference | undefined> {
    const sent = [...steps, this.inspection];
    const [actual, expected] = await Promise.all(this.servers.map((server) => this.replay(server, sent.flat())));
    let replyIndex = 0;
    let queued: string[][] = [];
    for (const [index, step] of sent.entries()) {
      for (const command of step) {
        if (!this.areRepliesEquivalent(command, actual[replyIndex], expected[replyIndex], queued)) {
          return {
            steps: steps.slice(0, index + 1),
            command,
            actual: actual[replyIndex],
            expected: expected[replyIndex],
          };
        }
        queued = expected[replyIndex++] === '+QUEUED\r\n' ? [...queued, command] : [];
      }
    }
    if (actual[replyIndex] === expected[replyIndex]) return undefined;
    return { steps, command: NOTIFICATIONS, actual: actual[replyIndex], expected: expected[replyIndex] };
  }

  private areRepliesEquivalent(command: string[], actual: string, expected: string, queued: string[][] = []): boolean {
    if (actual === NO_REPLY || expected === NO_REPLY) return false;
    if (actual === expected) return true;
    if (command[0] === 'EXEC') {
      const [left, right] = [splitReply(actual), splitReply(expected)];
      return (
        left.header === right.header &&
        left.elements.every((raw, i) => this.areRepliesEquivalent(queued[i], raw, right.elements[i]))
      );
    }
    const agreement = this.agreements[`${command[0]} ${command[1]}`] ?? this.agreements[command[0]];
    return agreement?.(actual, expected, command) ?? false;
  }

  /** Resolves to the replies, followed by the notifications if those are compared. */
  private async replay(server: TestServer, commands: string[][]): Promise<string[]> {
    const client = await server.connect();
    const timer = setTimeout(() => client.close(), REPLY_TIMEOUT_MS);
    if (this.protocol === 3) await client.call('HELLO', 3);
    await client.call('FLUSHALL');
    const subscriber = this.comparesEvents ? await subscribe(server) : undefined;
    client.socket.cork();
    const pending = commands.map((command) => client.send(...command).catch(() => NO_REPLY));
    client.socket.uncork();
    const replies = (await Promise.all(pending)).map(this.release.normalizeReply);
    clearTimeout(timer);
    await client.close();
    return subscriber ? [...replies, await collectEvents(subscriber).catch(() => NO_REPLY)] : replies;
  }

  /** Removes ranges of steps, halving their size, as long as a difference remains. */
  private async shrink(difference: Difference): Promise<Difference> {
    const endMs = performance.now() + SHRINK_TIMEOUT_MS;
    let best = difference;
    for (let size = best.steps.length; size >= 1; size >>= 1) {
      for (let start = 0; start < best.steps.length && performance.now() < endMs;) {
        const shorter = await this.findDifference(best.steps.filter((_, i) => i < start || i >= start + size));
        if (shorter === undefined) start += size;
        else best = shorter;
      }
    }
    return best;
  }
}

async function subscribe(server: TestServer): Promise<TestClient> {
  const subscriber = await server.connect();
  await subscriber.call('CONFIG', 'SET', 'notify-keyspace-events', 'EAn');
  await subscriber.call('PSUBSCRIBE', '__keyevent@*');
  return subscriber;
}

async function collectEvents(subscriber: TestClient): Promise<string> {
  const events: string[] = [];
  let message = await subscriber.call<string[]>('PING');
  for (; message[0] !== 'pong'; message = await subscriber.nextDecoded()) {
    events.push(`${message[2].replace('__keyevent@', '').replace('__', '')} ${message[3]}`);
  }
  await subscriber.close();
  return events.join(', ');
}

function quote(text: string, maxChars: number): string {
  return JSON.stringify(text.slice(0, maxChars)) + (text.length > maxChars ? `... (${text.length} bytes)` : '');
}

function formatCommand(command: string[]): string {
  return command.map((arg) => (/^[!#-~]{1,150}$/.test(arg) ? arg : quote(arg, 150))).join(' ');
}
