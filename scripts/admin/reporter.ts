/** Progress output for long-running operations. */
import { escapeLines } from '../terminal/escape.ts';

export interface Reporter {
  log(line: string): void;
  reportProgress(migratedSlotCount: number, totalSlotCount: number): void;
}

const BAR_WIDTH = 30;

/** On a terminal the progress bar is redrawn in place. Otherwise one line is printed for every 25%. */
export function createConsoleReporter(): Reporter {
  let shownQuarter = 0;
  return {
    log: (line) => console.log(escapeLines(line)),
    reportProgress(migratedSlotCount, totalSlotCount) {
      const share = migratedSlotCount / totalSlotCount;
      const bar = `  [${'#'.repeat(share * BAR_WIDTH).padEnd(BAR_WIDTH)}] ${migratedSlotCount} of ${totalSlotCount} slots`;
      const quarter = Math.floor(share * 4);
      // The carriage return lets an error message overwrite the bar.
      if (process.stdout.isTTY) process.stdout.write(share === 1 ? `${bar}\n` : `${bar}\r`);
      else if (quarter > shownQuarter) console.log(bar);
      shownQuarter = quarter;
    },
  };
}
