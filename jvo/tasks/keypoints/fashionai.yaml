# The landmarks of the FashionAI key-point contest (Tianchi, 2018). A skeleton of your own has the same keys.
landmarks: [neckline_left, neckline_right, center_front, shoulder_left, shoulder_right, armpit_left, armpit_right,
  waistline_left, waistline_right, cuff_left_in, cuff_left_out, cuff_right_in, cuff_right_out, top_hem_left,
  top_hem_right, waistband_left, waistband_right, hemline_left, hemline_right, crotch, bottom_left_in,
  bottom_left_out, bottom_right_in, bottom_right_out]
categories:
  - {name: blouse, landmarks: [0, 1, 2, 3, 4, 5, 6, 9, 10, 11, 12, 13, 14], normalise_by: [5, 6], box_class: top}
  - {name: skirt, landmarks: [15, 16, 17, 18], normalise_by: [15, 16], box_class: bottom}
  - {name: outwear, landmarks: [0, 1, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14], normalise_by: [5, 6], box_class: long}
  - {name: dress, landmarks: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 17, 18], normalise_by: [5, 6], box_class: long}
  - {name: trousers, landmarks: [15, 16, 19, 20, 21, 22, 23], normalise_by: [15, 16], box_class: bottom}
limbs: [[0, 1], [0, 2], [0, 3], [1, 2], [1, 4], [2, 5], [2, 6], [3, 5], [3, 10], [4, 6], [4, 12], [5, 6], [5, 7],
  [5, 9], [5, 13], [6, 8], [6, 11], [6, 14], [7, 8], [7, 13], [7, 17], [8, 14], [8, 18], [9, 10], [11, 12], [13, 14],
  [15, 16], [15, 17], [15, 19], [15, 21], [16, 18], [16, 19], [16, 23], [17, 18], [19, 20], [19, 22], [20, 21],
  [22, 23]]
sigmas: 0.05  # The contest defines none.
