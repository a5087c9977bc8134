"""Detection heads for the examples of several rules."""

EFFICIENT = """
    detector (float[1,20,4] boxes, float[1,20,3] scores)
        => (int32[1,1] count, float[1,5,4] kept, float[1,5] confidence, int32[1,5] classes) {
        count, kept, confidence, classes = EfficientNMS_TRT<
            score_threshold=0.25, iou_threshold=0.5, max_output_boxes=5,
            background_class=-1, score_activation=0, box_coding=0>(boxes, scores)
    }"""
BATCHED = """
    detector (float[1,20,1,4] boxes, float[1,20,3] scores)
        => (int32[1] count, float[1,5,4] kept, float[1,5] confidence, float[1,5] classes) {
        count, kept, confidence, classes = BatchedNMS_TRT<
            shareLocation=1, backgroundLabelId=-1, numClasses=3, topK=10, keepTopK=5,
            scoreThreshold=0.25, iouThreshold=0.5, isNormalized=1>(boxes, scores)
    }"""
SSD = """
    ssd (float[1,80,1,1] locations, float[1,60,1,1] confidences, float[1,2,80,1] priors)
        => (float[1,1,5,7] detections, float[1,1,1,1] count) {
        detections, count = NMS_TRT<
            shareLocation=1, varianceEncodedInTarget=0, backgroundLabelId=0, numClasses=3, topK=10,
            keepTopK=5, confidenceThreshold=0.1, nmsThreshold=0.5, inputOrder=[0,1,2],
            confSigmoid=0, isNormalized=1, codeType=1>(locations, confidences, priors)
    }"""
