//! The functions of the GPU libraries that rexec records.

macro_rules! and_gpu_functions { ($consumer:ident { $($others:tt)* }) => { $consumer! {
    $($others)*
    // As CUPTI names them, without their suffixes.
    Cuda:
        cudaLaunch cudaLaunchKernel cudaLaunchKernelExC cudaLaunchCooperativeKernel
        cudaLaunchCooperativeKernelMultiDevice cudaGraphLaunch
        cudaGraphInstantiate cudaGraphInstantiateWithFlags cudaGraphInstantiateWithParams
        cudaMemcpy cudaMemcpyAsync cudaMemcpy2D cudaMemcpy2DAsync cudaMemcpy3D cudaMemcpy3DAsync
        cudaMemcpyPeer cudaMemcpyPeerAsync cudaMemcpy3DPeer cudaMemcpy3DPeerAsync
        cudaMemcpyToSymbol cudaMemcpyToSymbolAsync cudaMemcpyFromSymbol cudaMemcpyFromSymbolAsync
        cudaMemcpy2DToArray cudaMemcpy2DToArrayAsync cudaMemcpy2DFromArray
        cudaMemcpy2DFromArrayAsync cudaMemcpyBatchAsync cudaMemcpy3DBatchAsync
        cudaMemset cudaMemsetAsync cudaMemset2D cudaMemset2DAsync cudaMemset3D cudaMemset3DAsync
        cudaDeviceSynchronize cudaThreadSynchronize cudaStreamSynchronize cudaEventSynchronize
        cudaMalloc cudaMallocAsync cudaMallocFromPoolAsync cudaMallocManaged cudaMallocPitch
        cudaMalloc3D cudaMallocArray cudaMalloc3DArray cudaMallocHost cudaHostAlloc cudaHostRegister
        cudaFree cudaFreeAsync cudaFreeArray cudaFreeHost
        cuLaunchKernel cuLaunchKernelEx cuLaunchCooperativeKernel cuGraphLaunch
        cuMemcpy cuMemcpyAsync cuMemcpyHtoD cuMemcpyHtoDAsync cuMemcpyDtoH cuMemcpyDtoHAsync
        cuMemcpyDtoD cuMemcpyDtoDAsync cuMemcpy2D cuMemcpy2DAsync cuMemcpy3D cuMemcpy3DAsync
        cuMemcpyPeer cuMemcpyPeerAsync
        cuMemsetD8 cuMemsetD8Async cuMemsetD16 cuMemsetD16Async cuMemsetD32 cuMemsetD32Async
        cuCtxSynchronize cuStreamSynchronize cuEventSynchronize
        cuMemAlloc cuMemAllocAsync cuMemAllocManaged cuMemAllocHost cuMemHostAlloc
        cuMemFree cuMemFreeAsync cuMemFreeHost;
    Hip:
        hipLaunchKernel hipLaunchKernelExC hipLaunchCooperativeKernel hipExtLaunchKernel
        hipLaunchByPtr hipModuleLaunchKernel hipModuleLaunchCooperativeKernel
        hipExtModuleLaunchKernel hipGraphLaunch
        hipMemcpy hipMemcpyAsync hipMemcpyWithStream hipMemcpyHtoD hipMemcpyHtoDAsync
        hipMemcpyDtoH hipMemcpyDtoHAsync hipMemcpyDtoD hipMemcpyDtoDAsync
        hipMemcpy2D hipMemcpy2DAsync hipMemcpy3D hipMemcpy3DAsync hipMemcpyPeer hipMemcpyPeerAsync
        hipMemcpyToSymbol hipMemcpyToSymbolAsync hipMemcpyFromSymbol hipMemcpyFromSymbolAsync
        hipMemset hipMemsetAsync hipMemsetD8 hipMemsetD8Async hipMemsetD32 hipMemsetD32Async
        hipDeviceSynchronize hipStreamSynchronize hipEventSynchronize
        hipMalloc hipMallocAsync hipMallocManaged hipHostMalloc hipFree hipFreeAsync hipHostFree;
    OpenCl:
        clEnqueueNDRangeKernel clEnqueueTask
        clEnqueueReadBuffer clEnqueueWriteBuffer clEnqueueCopyBuffer clEnqueueFillBuffer
        clEnqueueReadBufferRect clEnqueueWriteBufferRect clEnqueueCopyBufferRect
        clEnqueueReadImage clEnqueueWriteImage clEnqueueCopyImage clEnqueueFillImage
        clEnqueueCopyImageToBuffer clEnqueueCopyBufferToImage
        clEnqueueMapBuffer clEnqueueMapImage clEnqueueUnmapMemObject
        clEnqueueSVMMemcpy clEnqueueSVMMemFill clEnqueueSVMMap clEnqueueSVMUnmap
        clFinish clWaitForEvents clBuildProgram clCompileProgram clLinkProgram clCreateBuffer;
    Nccl:
        ncclAllReduce ncclBroadcast ncclBcast ncclReduce ncclReduceScatter ncclAllGather
        ncclAlltoAll ncclAllToAll ncclGather ncclScatter ncclSend ncclRecv ncclGroupEnd
        ncclCommInitRank ncclCommInitRankConfig ncclCommInitAll ncclCommSplit
        ncclCommDestroy ncclCommAbort;
} } }
pub(super) use and_gpu_functions;
