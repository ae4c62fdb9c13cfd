// A team's own workflows, which know nothing of A2A.
import { ApplicationFailure, condition, defineSignal, setHandler } from '@temporalio/workflow';

const addNote = defineSignal<[string]>('addNote');

export async function shipOrder(input: { order: number }): Promise<{ order: number; notes: string[] }> {
  if (input.order === 0) throw ApplicationFailure.nonRetryable('There is no order 0.');
  const notes: string[] = [];
  setHandler(addNote, (note) => void notes.push(note));
  await condition(() => notes.includes('ship it'));
  return { order: input.order, notes };
}

export { buy } from './caller';
