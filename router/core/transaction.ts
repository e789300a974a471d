/** The commands between MULTI and EXEC, buffered so that they are sent as one request. */
import assert from 'node:assert';
import type { Args } from '../../node/protocol/args.ts';
import { RespWriter } from '../../node/protocol/resp-writer.ts';
import type { Backend } from './backend.ts';
import { Routing } from './command-policies.ts';
import { getCommandSlot, joinSlots, MANY_SLOTS, NO_KEYS } from './command-slots.ts';
import { createCrossSlotError, RouterError } from './errors.ts';
import { getScriptSha } from './script-cache.ts';

const MULTI = '*1\r\n$5\r\nMULTI\r\n';
const EXEC = '*1\r\n$4\r\nEXEC\r\n';
const MULTI_NODE_ROUTINGS = [Routing.AllShards, Routing.AllNodes, Routing.Scan, Routing.Unroutable];

export class Transaction {
  slot = NO_KEYS;
  commandCount = 0;
  isIdempotent = true;
  /** The SHA-1 of each EVALSHA whose source is in the script cache. */
  readonly scripts = new Set<string>();
  private readonly backend: Backend;
  /** One buffer, since an object for each small command would take nine times its size. */
  private readonly commands = new RespWriter();
  private hasExec = false;

  constructor(backend: Backend) {
    this.backend = backend;
    this.commands.rawText(MULTI);
  }

  get sizeBytes(): number {
    return this.commands.size - MULTI.length;
  }

  /** Throws a RouterError if the command cannot run on one shard with the others. */
  add(args: Args): void {
    assert(!this.hasExec, 'a command was added to a transaction after its EXEC');
    const { catalog, isCluster, scripts, map } = this.backend;
    const command = catalog.find(args);
    // A script that is loaded on one shard reaches the others through the script cache.
    const { scriptSourceIndex } = command;
    if (map.shards.length > 1 && MULTI_NODE_ROUTINGS.includes(command.routing) && scriptSourceIndex === undefined) {
      throw new RouterError('CROSSSLOT', `${command.displayName} covers every shard, and a transaction runs on one.`);
    }
    const slot = isCluster ? joinSlots(this.slot, getCommandSlot(command, args)) : NO_KEYS;
    if (slot === MANY_SLOTS) throw createCrossSlotError();
    this.slot = slot;
    this.isIdempotent &&= command.isIdempotent;
    if (scriptSourceIndex !== undefined) scripts.add(args, scriptSourceIndex);
    if (command.routing === Routing.EvalSha && scripts.get(getScriptSha(args)) !== undefined)
      this.scripts.add(getScriptSha(args));
    this.commands.command(args);
    this.commandCount++;
  }

  /**
   * Appends the client's own EXEC, whose conditions may name keys. `slot` becomes MANY_SLOTS if they are in another
   * slot.
   */
  setExec(args: Args): void {
    const { catalog, isCluster } = this.backend;
    if (isCluster && args.count > 1) this.slot = joinSlots(this.slot, getCommandSlot(catalog.find(args), args));
    this.commands.command(args);
    this.hasExec = true;
  }

  /** Returns the encoded transaction. The caller clears the writer after sending it. */
  finish(): RespWriter {
    if (!this.hasExec) this.commands.rawText(EXEC);
    return this.commands;
  }
}
