/** The loop of `slotkeep top`: one frame per interval, redrawn in place on a terminal and appended otherwise. */
import { setTimeout as sleep } from 'node:timers/promises';
import { UserError } from '../../terminal/user-error.ts';
import { computeMetrics, formatFrame } from './frame.ts';
import type { Sampler } from './sampler.ts';

export interface TopOptions {
  intervalMs: number;
  /** Infinity runs until interrupted. */
  frames: number;
  json: boolean;
}

const ENTER_SCREEN = '\x1b[?1049h\x1b[?25l';
const LEAVE_SCREEN = '\x1b[?25h\x1b[?1049l';

/** Switches to the alternate screen until the process exits, and returns a function that draws a frame. */
function openScreen(): (frame: string) => void {
  const { stdin, stdout } = process;
  let currentFrame = 'Sampling...';
  const draw = () => {
    const lines = currentFrame.split('\n');
    const maxLineCount = Math.max(1, stdout.rows - 1);
    const footer = `${lines.length > maxLineCount ? `${lines.length - maxLineCount} more lines. ` : ''}Press q to quit.`;
    const fitted = [...lines.slice(0, maxLineCount), footer].map((line) => `\x1b[K${line.slice(0, stdout.columns)}`);
    stdout.write(`\x1b[H${fitted.join('\r\n')}\x1b[J`);
  };
  stdout.on('resize', draw).write(ENTER_SCREEN);
  process.on('exit', () => stdout.write(LEAVE_SCREEN));
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit());
  if (stdin.isTTY) stdin.setRawMode(true).on('data', (key) => ['q', '\x03'].includes(String(key)) && process.exit());
  draw();
  return (frame) => {
    currentFrame = frame;
    draw();
  };
}

export async function runTop(sampler: Sampler, { intervalMs, frames, json }: TopOptions): Promise<void> {
  try {
    const { nodes: seeds } = await sampler.takeSample();
    if (seeds.every(({ info }) => !info)) {
      throw new UserError(
        `Cannot read ${seeds[0].address} (${seeds[0].error}). Start the cluster with slotkeep up, or name one of its nodes.`,
      );
    }
    // The reader of a pipe, such as head, may close it at any time.
    process.stdout.on('error', () => process.exit());
    const isLive = process.stdout.isTTY && !json && frames === Number.POSITIVE_INFINITY;
    const showFrame = isLive ? openScreen() : (frame: string) => console.log(json ? frame : `${frame}\n`);
    let previous = await sampler.takeSample();
    for (let frameCount = 0; frameCount < frames; frameCount++) {
      await sleep(intervalMs);
      const sample = await sampler.takeSample();
      const nodes = computeMetrics(sample, previous);
      showFrame(json ? JSON.stringify({ at: new Date(), nodes }) : formatFrame(nodes, new Date()));
      previous = sample;
    }
  } finally {
    sampler.close();
  }
}
