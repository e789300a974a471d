/** The dependencies of scripting. */
import type { FeatureContext } from '../execution/feature-context.ts';

export interface ScriptingContext extends FeatureContext {
  /** Set by DEBUG, for tests: scripts may call the commands that are flagged `noscript`. */
  allowsAllCommands: boolean;
}
