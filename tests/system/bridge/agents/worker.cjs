const { NativeConnection, Worker } = require('@temporalio/worker');

async function main([address, namespace, taskQueue]) {
  const connection = await NativeConnection.connect({ address });
  const worker = await Worker.create({ connection, namespace, taskQueue, workflowsPath: require.resolve('./workflows.ts') });
  console.log('ready');
  await worker.run();
}

main(process.argv.slice(2));
