/** DEBUG: commands for tests, which `enable-debug-command` must allow. */
import { type CommandSpec, defineCommand, matchesArity, replyHelp } from '../../execution/command.ts';
import { OUT_OF_MEMORY } from '../../execution/executor.ts';
import type { FeatureContext } from '../../execution/feature-context.ts';
import { PROTO_MAX_BULK_LEN } from '../../execution/shared-settings.ts';
import { defineKeyEvent } from '../../keyspace/events.ts';
import { pickRandomIndex } from '../../platform/random.ts';
import { ArgsBuilder } from '../../protocol/args.ts';
import { Buf, copyBytes } from '../../protocol/bytes.ts';
import { createSubcommandError, NO_SUCH_KEY, NOT_POSITIVE, ReplyError } from '../../protocol/errors.ts';
import { Glob } from '../../protocol/glob.ts';
import { ENABLE_DEBUG_COMMAND, isEnabledFor } from '../settings.ts';
import { debugProtocol } from './debug-protocol.ts';

const NOT_ALLOWED = new ReplyError(
  'ERR DEBUG command not allowed. If the enable-debug-command option is set to "local", you can run it from a local ' +
    'connection, otherwise you need to set this option in the configuration file, and then restart the server.',
);
const SET_EVENT = defineKeyEvent('set', '$');
const GLOB_TRIALS = 100_000;

const sleep: CommandSpec = {
  name: 'SLEEP',
  summary: 'Blocks the event loop for a number of seconds.',
  syntax: 'seconds',
  arity: 3,
  run({ args, reply }) {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, args.getDouble(2) * 1000);
    reply.ok();
  },
};

const object: CommandSpec = {
  name: 'OBJECT',
  summary: 'Describes how a key is stored.',
  syntax: 'key',
  arity: 3,
  run({ args, db, keyspace, reply }) {
    const entry = db.peek(args, 2);
    if (entry === undefined) throw NO_SUCH_KEY;
    reply.status(
      `Value at:0x${(entry.record >>> 0).toString(16)} refcount:1 encoding:${entry.encodingName} ` +
        `memory:${entry.totalBytes} lru:${entry.clock} lru_seconds_idle:${keyspace.accessClock.getIdleSeconds(entry)}`,
    );
  },
};

const error: CommandSpec = {
  name: 'ERROR',
  summary: 'Replies with the text as an error.',
  syntax: 'text',
  arity: 3,
  run({ args }) {
    throw new ReplyError(args.getText(2));
  },
};

const stringMatchLen: CommandSpec = {
  name: 'STRINGMATCH-LEN',
  summary: 'Matches random patterns against random text.',
  arity: 2,
  run({ db: { random }, reply }) {
    const randomInput = new Buf(random.nextBytes(GLOB_TRIALS + 64));
    for (let offset = 0; offset < GLOB_TRIALS; offset++) {
      new Glob(randomInput.getText(offset, pickRandomIndex(random, 32))).matches(
        randomInput,
        pickRandomIndex(random, GLOB_TRIALS),
        pickRandomIndex(random, 32),
      );
    }
    reply.status('Apparently the server did not crash: test passed');
  },
};

function createPopulateCommand({ config, evictor }: FeatureContext): CommandSpec {
  return {
    name: 'POPULATE',
    summary:
      'Creates the missing strings among prefix:0, prefix:1 and so on, optionally padded or truncated to a size.',
    syntax: 'count [prefix [size]]',
    arity: -3,
    run({ args, db, effects, keyspace, reply }) {
      if (args.count > 5) throw createSubcommandError('DEBUG', args.getExcerpt(1));
      const count = args.getIntInRange(2, 0, Number.MAX_SAFE_INTEGER, NOT_POSITIVE);
      const prefix = args.count > 3 ? args.getText(3) : 'key';
      const size = args.count > 4 ? args.getIntInRange(4, 0, config.get(PROTO_MAX_BULK_LEN).value) : 0;
      const builder = new ArgsBuilder();
      for (let i = 0; i < count; i++) {
        if (evictor.isOverLimit) throw OUT_OF_MEMORY;
        const pair = builder.reset().addText(`${prefix}:${i}`).addText(`value:${i}`).args;
        if (db.findForWrite(pair, 0) === undefined) {
          const entry = db.putString(pair, 0, undefined, size || pair.getSize(1), undefined);
          if (size > 0) entry.buf.bytes.fill(0, entry.start, entry.start + size);
          copyBytes(pair.buf, pair.getStart(1), entry.buf, entry.start, Math.min(entry.size, pair.getSize(1)));
          effects.add('SET').arg(pair, 0).bytes(entry.buf, entry.start, entry.size);
          db.signalModified(entry, SET_EVENT);
        }
        keyspace.finishCommand();
      }
      reply.ok();
    },
  };
}

export function registerDebug(context: FeatureContext): void {
  const { commands, config, debugCommands, expirer, logger } = context;
  debugCommands.push(
    sleep,
    object,
    error,
    stringMatchLen,
    debugProtocol,
    createPopulateCommand(context),
    {
      name: 'SET-ACTIVE-EXPIRE',
      summary: 'With 0, expired keys are removed only when a command accesses them.',
      syntax: '0 | 1',
      arity: 3,
      run({ args, reply }) {
        expirer.isEnabled = args.getInt(2) !== 0;
        reply.ok();
      },
    },
    {
      name: 'LOG',
      summary: 'Writes a message to the log of the node.',
      syntax: 'message',
      arity: 3,
      run({ args, reply }) {
        logger.warn({ text: Buffer.from(args.getText(2), 'latin1').toString() }, 'DEBUG LOG');
        reply.ok();
      },
    },
    {
      name: 'HELP',
      summary: 'Lists the subcommands.',
      arity: 2,
      run: ({ reply }) => replyHelp(reply, 'DEBUG', debugCommands),
    },
  );
  commands.add('server', [
    defineCommand({
      name: 'DEBUG',
      summary: 'Runs a subcommand for tests, if `enable-debug-command` allows. DEBUG HELP lists the subcommands.',
      syntax: 'subcommand [arg ...]',
      arity: -2,
      flags: ['admin', 'noscript', 'loading', 'stale'],
      run(call, command) {
        const { args, client } = call;
        if (!isEnabledFor(config.get(ENABLE_DEBUG_COMMAND).value, client)) throw NOT_ALLOWED;
        const spec = debugCommands.find(({ name, arity }) => args.is(1, name) && matchesArity(arity, args.count));
        if (spec?.run === undefined) throw createSubcommandError('DEBUG', args.getExcerpt(1));
        spec.run(call, command);
      },
    }),
  ]);
}
