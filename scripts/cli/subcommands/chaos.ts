/** `slotkeep chaos`. */
import type { CommandModule } from 'yargs';
import type { ChaosOptions } from '../../chaos/run-chaos.ts';

/** Exit code 1 is reserved for a violated guarantee, so every other failure uses this one. */
const RUN_FAILED = 2;
const MAX_SEED = 2 ** 31 - 1;
const MAX_DURATION_S = 7200;

const isIntegerInRange = (value: number, min: number, max: number) =>
  Number.isInteger(value) && value >= min && value <= max;

export const chaos: CommandModule<object, ChaosOptions> = {
  command: 'chaos [scenarios..]',
  describe: 'Inject faults into a temporary cluster, and check that nothing is lost',
  builder: (yargs) =>
    yargs
      .fail(() => {
        process.exitCode = RUN_FAILED;
      })
      .positional('scenarios', {
        type: 'string',
        array: true,
        default: [],
        defaultDescription: 'all',
        describe: 'Scenario names, or paths of scenario files',
      })
      .option('list', { type: 'boolean', default: false, describe: 'Describe the scenarios' })
      .option('seed', {
        type: 'number',
        requiresArg: true,
        describe: 'Determines fault targets and timings',
        defaultDescription: 'random',
      })
      .option('repeat', {
        type: 'number',
        requiresArg: true,
        default: 1,
        describe: 'Runs of each scenario, with consecutive seeds',
      })
      .option('duration', {
        type: 'number',
        requiresArg: true,
        default: 30,
        describe: 'Duration of `random`, in seconds',
      })
      .option('report', {
        type: 'string',
        requiresArg: true,
        describe: 'A directory for report.html, report.json and the logs',
      })
      .option('json', { type: 'boolean', default: false, describe: 'Print JSON instead of the table' })
      .option('server', {
        type: 'string',
        requiresArg: true,
        default: 'slotkeep server',
        describe: 'The command that starts a node',
      })
      .option('toxiproxy', {
        type: 'string',
        requiresArg: true,
        describe: 'The URL of a Toxiproxy on this machine',
        defaultDescription: 'embedded',
      })
      .check(
        ({ server, report, toxiproxy }) =>
          ![server, report, toxiproxy].some(Array.isArray) || 'Give each option only once',
      )
      .check(({ seed = 0 }) => isIntegerInRange(seed, 0, MAX_SEED) || `--seed takes an integer from 0 to ${MAX_SEED}`)
      .check(({ repeat }) => isIntegerInRange(repeat, 1, 1000) || '--repeat takes an integer from 1 to 1000')
      .check(
        ({ duration }) =>
          isIntegerInRange(duration, 1, MAX_DURATION_S) ||
          `--duration takes an integer number of seconds, from 1 to ${MAX_DURATION_S}`,
      )
      .example('$0 chaos --report out', 'Every scenario, with timelines')
      .example('$0 chaos partition --server valkey-server', 'See the check fail')
      .epilogue('Exits with 0 if the guarantees held, 1 if one was violated, and 2 if the run itself failed.'),
  async handler(options) {
    // The temporary nodes would inherit the variable as their password.
    delete process.env.SLOTKEEP_PASSWORD;
    process.exitCode = RUN_FAILED;
    process.on('uncaughtException', (error) => {
      console.error(error);
      process.exit(RUN_FAILED);
    });
    const code = await (await import('../../chaos/run-chaos.ts')).runChaos(options);
    // A user's scenario may have left timers running.
    process.stdout.write('', () => process.exit(code));
  },
};
